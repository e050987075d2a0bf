package native

// A Function is the address of a C function whose arguments are integers and pointers.
type Function uintptr

// Bind sets f to the function with a name, as Need finds it.
func (s *Symbols) Bind(f *Function, name string) { *f = Function(s.Need(name)) }
