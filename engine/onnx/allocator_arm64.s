//go:build (linux || darwin) && !noengines

#include "go_asm.h"
#include "textflag.h"

// These follow the C calling convention. crosscall2(fn, arg, unused, context) is how
// C enters Go, and keeps the registers that C expects kept.

// A frame is a request, the allocator, the return address, and padding that aligns the stack.
#define SELF request__size
#define LINK (request__size+8)
#define FRAME 48

// void* alloc(OrtAllocator*, size_t)
TEXT alloc<>(SB), NOSPLIT|NOFRAME, $0
	SUB  $FRAME, RSP
	MOVD R30, LINK(RSP)
	MOVD R0, SELF(RSP)
	MOVD R1, request_size(RSP)
	MOVD allocator_pthreadSelf(R0), R9
	CALL (R9)
	MOVD R0, request_thread(RSP)
	MOVD SELF(RSP), R0
	MOVD allocator_onAlloc(R0), R0
	MOVD (R0), R0
	MOVD RSP, R1
	MOVD ZR, R3
	CALL crosscall2(SB)
	MOVD request_address(RSP), R0
	MOVD SELF(RSP), R1
	MOVD LINK(RSP), R30
	ADD  $FRAME, RSP
	CBZ  R0, refuse
	RET

refuse:
	MOVD allocator_operatorNew(R1), R16
	MOVD $-1, R0
	JMP  (R16)

// void free(OrtAllocator*, void*)
TEXT free<>(SB), NOSPLIT|NOFRAME, $0
	SUB  $FRAME, RSP
	MOVD R30, LINK(RSP)
	MOVD R1, request_address(RSP)
	MOVD allocator_onFree(R0), R0
	MOVD (R0), R0
	MOVD RSP, R1
	MOVD ZR, R3
	CALL crosscall2(SB)
	MOVD LINK(RSP), R30
	ADD  $FRAME, RSP
	RET

// const OrtMemoryInfo* info(const OrtAllocator*)
TEXT info<>(SB), NOSPLIT|NOFRAME, $0
	MOVD allocator_memoryInfo(R0), R0
	RET

DATA  ·entryPoints+0(SB)/8, $alloc<>(SB)
DATA  ·entryPoints+8(SB)/8, $free<>(SB)
DATA  ·entryPoints+16(SB)/8, $info<>(SB)
GLOBL ·entryPoints(SB), NOPTR, $24
