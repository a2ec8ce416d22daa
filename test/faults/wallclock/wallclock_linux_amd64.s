//go:build interop

#include "textflag.h"

// shifted is C's clock_gettime: DI is the clock, and SI points to the result, whose seconds come first.
TEXT shifted<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ  ·kernelClockGettime(SB), AX
	TESTL DI, DI // CLOCK_REALTIME is 0.
	JZ    realtime
	JMP   AX

realtime:
	PUSHQ SI // This also aligns the stack for the call.
	CALL  AX
	POPQ  SI
	MOVQ  ·offsetSeconds(SB), CX
	MOVQ  (CX), CX
	ADDQ  CX, (SI)
	RET

// func shiftedClockGettime() uintptr
TEXT ·shiftedClockGettime(SB), NOSPLIT, $0-8
	LEAQ shifted<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
