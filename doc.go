// Package ebb is a tensor library that frees memory when nothing needs it.
//
//	s := ebb.NewScope()
//	defer s.Close()
//
//	// Tensors that the program can no longer reach are freed as the loop goes on.
//	for range 1000 {
//		x = s.Tanh(s.MatMul(x, w))
//	}
//
//	// A region frees each one right after its last use, and here appends in place.
//	for _, s := range s.Steps(1000, &x) {
//		x = s.Concat(0, x, delta)
//	}
//
// # Ownership
//
// Storage is bytes outside the Go heap. A [Tensor] is a handle on storage, and
// the storage goes with its last handle. Every operation is a method of the
// [Scope] that will own its result. A handle is released when its scope closes, when
// you call [Tensor.Release], or once the program can no longer reach it. Views, such as
// [Scope.Transpose] makes, are handles of their own, so they never dangle. Copies of a
// Tensor value are all the same handle; once it is released they give [ErrReleased].
//
// ebb finds unreachable handles and scopes by running Go's collector: when memory has
// grown by a third and 22 MiB since it last looked, and before a budget refuses a request.
// That changes no result. See [Collect] and [SetAutoCollect].
//
// [Scope.Keep], [Scope.Adopt], [Scope.Replace] and [Tensor.Detach] change a
// handle's owner. Storage is charged to the scope that allocated it until that
// scope's last handle on it leaves, and then to the owner of the oldest handle left.
//
// # Regions
//
// Regions are the exact and fastest way to free memory, and need no collector.
// On a plain scope, which [NewScope] and [Scope.Child] return, an operation runs at
// once. A region is the short-lived scope that [Scope.Tidy], [Scope.Do], [Scope.Into],
// [Scope.Steps] and [Scope.Backward] hand out. Its operations are queued, and run in
// program order when it ends. By then it has dropped its handles, so:
//
//   - a temporary is freed right after its last reader;
//   - an elementwise operation writes over an input that dies with it;
//   - the operation whose result is assigned writes straight into the destination.
//
// Nested regions share the outermost queue, which an inner one runs only if it is
// a Do or the queue has grown long. Reading a value runs the operations that it depends
// on early, and their temporaries then wait for a collection or the region's end. So do
// three other things: an operation on a slice from [Borrow] or [With], which has
// finished with the slice when it returns; indices, unless they come straight from an
// arg-max, sort or top-k; and an integer divisor. The last two are checked at the call.
// [Scope.NonZero] and the other operations whose shape depends on values read them too.
//
// Deferral changes time and memory, and nothing else. Only running out of memory,
// cancellation, and the values that [Scope.Categorical] and package linalg refuse can be
// found later than the call. [Eager] turns deferral off.
//
// # Gradients
//
// A tape exists only inside [Scope.Backward] and [Scope.Gradient], where descendant scopes
// record too. Gradient nests in both, which gives derivatives of any order.
// Outside them nothing is recorded or kept. The tape holds each value that a gradient
// needs until that gradient has been computed, and writing to one meanwhile gives
// [ErrModified]. A value on the tape cannot be used on a scope outside the Backward.
// A gradient belongs to its tensor: see [Tensor.Grad]. [Tensor.GradErr] tells if it is
// incomplete, or was lost because the forward pass ran outside Backward.
//
// # Errors
//
// A failed operation returns a failed tensor. Operations on that pass its error
// on and leave their destination unchanged, and reading it returns the error. The
// calling scope also records its first error, for [Scope.Err] and [Scope.Close];
// operations on healthy tensors still run. [Scope.Child] and [Scope.Do] contain
// their errors, so use one for each request. The other regions pass theirs on to
// the enclosing scope. Functions that return an error do not record it.
//
// Errors match the Err variables with errors.Is, and name the operation, the
// shapes and the caller's line. Misuse never panics or corrupts memory, except
// for keeping the slice that [With] lent and truncating a file under [MapFile]. A panic
// in a region releases the region and travels on.
//
// # Goroutines
//
// Any scope or tensor may be used from any goroutine. A read of a storage follows
// the writes that were asked for before it, and a write follows the reads and
// writes, whichever scope queued them. Closing a scope or releasing a tensor while
// others compute is safe: running operations hold references, and later ones fail.
//
// # Operations
//
// Operations broadcast as NumPy's do, and negative axes count from the end.
// Operands must have the same element type: use [Scope.Cast]. A tensor has at most
// 8 axes. No shape means a scalar.
//
// # Compatibility
//
// A program that follows the user docs of a release keeps working. Those are the README,
// the pages under docs, this overview and the runnable examples. A break is made only
// where users gain, with the upgrade step in CHANGELOG.md. Everything else changes freely,
// and no alias or shim is kept. Structs may gain fields, so name the fields in a literal.
package ebb
