#include "textflag.h"

// func multiply(iterations int)
TEXT ·multiply(SB), NOSPLIT, $0-8
	MOVQ iterations+0(FP), CX
	VZEROALL
	PCALIGN $32

loop:
	VFMADD231PS Y12, Y13, Y0
	VFMADD231PS Y12, Y13, Y1
	VFMADD231PS Y12, Y13, Y2
	VFMADD231PS Y12, Y13, Y3
	VFMADD231PS Y12, Y13, Y4
	VFMADD231PS Y12, Y13, Y5
	VFMADD231PS Y12, Y13, Y6
	VFMADD231PS Y12, Y13, Y7
	VFMADD231PS Y12, Y13, Y8
	VFMADD231PS Y12, Y13, Y9
	VFMADD231PS Y12, Y13, Y10
	VFMADD231PS Y12, Y13, Y11
	DECQ CX
	JNZ  loop
	VZEROUPPER
	RET

// One stream leaves the prefetchers partly idle, so this reads four quarters at once.
#define STREAM(at, a, b) \
	VADDPS     (at), a, a; \
	VADDPS     32(at), b, b; \
	VADDPS     64(at), a, a; \
	VADDPS     96(at), b, b; \
	ADDQ       $128, at

// func read(data *float32, n int) float32
TEXT ·read(SB), NOSPLIT, $0-20
	MOVQ data+0(FP), AX
	MOVQ n+8(FP), CX
	LEAQ (AX)(CX*1), BX
	LEAQ (BX)(CX*1), SI
	LEAQ (SI)(CX*1), DI
	VZEROALL

loop:
	STREAM(AX, Y0, Y1)
	STREAM(BX, Y2, Y3)
	STREAM(SI, Y4, Y5)
	STREAM(DI, Y6, Y7)
	SUBQ $128, CX
	JNZ  loop
	VADDPS Y1, Y0, Y0
	VADDPS Y2, Y0, Y0
	VADDPS Y3, Y0, Y0
	VADDPS Y4, Y0, Y0
	VADDPS Y5, Y0, Y0
	VADDPS Y6, Y0, Y0
	VADDPS Y7, Y0, Y0
	VEXTRACTF128 $1, Y0, X1
	VADDPS X1, X0, X0
	VHADDPS X0, X0, X0
	VHADDPS X0, X0, X0
	VZEROUPPER
	MOVSS X0, ret+16(FP)
	RET
