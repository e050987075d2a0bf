//go:build (linux || darwin) && !noengines

#include "go_asm.h"
#include "textflag.h"

// These follow the C calling convention. crosscall2(fn, arg, unused, context) is how
// C enters Go, and keeps the registers that C expects kept.

// A frame is a request, the allocator, and padding that aligns the stack.
#define SELF request__size
#define FRAME 40

// void* alloc(OrtAllocator*, size_t)
TEXT alloc<>(SB), NOSPLIT|NOFRAME, $0
	ADJSP $FRAME
	MOVQ  DI, SELF(SP)
	MOVQ  SI, request_size(SP)
	MOVQ  allocator_pthreadSelf(DI), AX
	CALL  AX
	MOVQ  AX, request_thread(SP)
	MOVQ  SELF(SP), DI
	MOVQ  allocator_onAlloc(DI), DI
	MOVQ  (DI), DI
	MOVQ  SP, SI
	XORL  CX, CX
	CALL  crosscall2(SB)
	MOVQ  request_address(SP), AX
	MOVQ  SELF(SP), DI
	ADJSP $-FRAME
	TESTQ AX, AX
	JZ    refuse
	RET

refuse:
	MOVQ allocator_operatorNew(DI), AX
	MOVQ $-1, DI
	JMP  AX

// void free(OrtAllocator*, void*)
TEXT free<>(SB), NOSPLIT|NOFRAME, $0
	ADJSP $FRAME
	MOVQ  SI, request_address(SP)
	MOVQ  allocator_onFree(DI), DI
	MOVQ  (DI), DI
	MOVQ  SP, SI
	XORL  CX, CX
	CALL  crosscall2(SB)
	ADJSP $-FRAME
	RET

// const OrtMemoryInfo* info(const OrtAllocator*)
TEXT info<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ allocator_memoryInfo(DI), AX
	RET

DATA  ·entryPoints+0(SB)/8, $alloc<>(SB)
DATA  ·entryPoints+8(SB)/8, $free<>(SB)
DATA  ·entryPoints+16(SB)/8, $info<>(SB)
GLOBL ·entryPoints(SB), NOPTR, $24
