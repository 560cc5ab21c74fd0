import sys

import cspipe
import pandas

stream = cspipe.open(sys.argv[1])
sums = [pandas.DataFrame(batch).groupby("place")["count"].sum()
        for batch in stream.ranges()]
functions = pandas.concat(sums).astype(int).groupby(stream.function).sum()
print(functions.nlargest(10).to_string(header=False))
