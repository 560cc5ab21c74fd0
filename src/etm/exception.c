#include "etm/exception.h"

#define BIT(number) (UINT32_C(1) << (number))

struct numbering {
	unsigned call;
	uint32_t faults; /* of the first 32 numbers; all others are interrupts */
};

/* Arm IHI 0064, "Exception packet". 0 reset, 1 halt, 4 SError, 14 IRQ and 15 FIQ are interrupts. */
static const struct numbering etm4 = { 2, ~(BIT(0) | BIT(1) | BIT(4) | BIT(14) | BIT(15)) };

/* HardFault, MemManage, BusFault, UsageFault, SecureFault and DebugMonitor. */
static const struct numbering etm4_m = { 11, BIT(3) | BIT(4) | BIT(5) | BIT(6) | BIT(7) | BIT(12) };

/* Arm IHI 0014, "Exception information". 1 halt, 4 abort, 8 reset, 14 IRQ and 15 FIQ. */
static const struct numbering etm3 = { 10, ~(BIT(1) | BIT(4) | BIT(8) | BIT(14) | BIT(15)) };

/* UsageFault, DebugMonitor, MemManage, HardFault and BusFault. */
static const struct numbering etm3_m = { 11, BIT(9) | BIT(12) | BIT(13) | BIT(19) | BIT(21) };

enum exception_class exception_class_of(const struct source_record *source, unsigned number,
					bool may_be_svc)
{
	bool m = source->profile == PROFILE_M;
	const struct numbering *numbering =
		source_is_etm4(source) ? (m ? &etm4_m : &etm4) : (m ? &etm3_m : &etm3);

	if (number == numbering->call && (may_be_svc || numbering != &etm4))
		return EXCEPTION_SYSCALL;
	return number < 32 && numbering->faults & BIT(number) ? EXCEPTION_FAULT
							      : EXCEPTION_INTERRUPT;
}
