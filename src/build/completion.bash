# Bash completion for cs-pipe. Options come from --help, so that there is no list to keep.

_cs_pipe_options() {
	"$1" --help 2>/dev/null | grep -E '^ +-' | grep -oE -- '--[a-z][a-z0-9-]*=?' | sort -u
}

# A program that is given a value it does not know lists those it does.
_cs_pipe_choices() {
	local program=$1
	if [[ ${program##*/} == cs-script ]]; then
		[[ $2 == --clock ]] && program=cs-order || program=cs-decode
	fi
	"$program" "$2=" 2>&1 </dev/null | sed -n 's/,//g; s/.*choose from //p'
}

_cs_pipe() {
	local program=$1 word=$2 option=$3 words

	# Bash splits --option=value into three words.
	[[ $word == = ]] && word=
	[[ $option == = ]] && option=${COMP_WORDS[COMP_CWORD - 2]}

	case $option in
	--clock | --engine | --format | --framing | --protocol | --weight)
		words=$(_cs_pipe_choices "$program" "$option")
		;;
	*)
		[[ $word == -* ]] || return 0
		words=$(_cs_pipe_options "$program")
		;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
	if [[ ${COMPREPLY[0]-} == *= ]]; then
		compopt -o nospace 2>/dev/null
	fi
	return 0
}

complete -o default -F _cs_pipe cs-{annotate,calls,decode,demux,diff,filter,gdb,gdbserver,inject} \
	cs-{latency,order,pack,print,profile,script,split,stat,symbolize}
