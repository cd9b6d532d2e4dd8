package main

import (
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"sort"
	"strings"
)

// mostFields is how many of a struct's fields get fuzzed values.
const mostFields = 24

// standardValues are the standard library's types that can be made. In an expression, PACKAGE is the
// type's package, DATA is fuzzed bytes and BYTES is the package `bytes`. An interface gets the first
// that implements it.
var standardValues = []struct {
	path, name string
	isPointer  bool
	expression string
}{
	{"bytes", "Reader", true, "BYTES.NewReader(DATA)"},
	{"io", "ReadCloser", false, "PACKAGE.NopCloser(BYTES.NewReader(DATA))"},
	{"io", "Writer", false, "PACKAGE.Discard"},
	{"bytes", "Buffer", true, "BYTES.NewBuffer(DATA)"},
	{"bufio", "Reader", true, "PACKAGE.NewReader(BYTES.NewReader(DATA))"},
	{"bufio", "Writer", true, "PACKAGE.NewWriter(new(BYTES.Buffer))"},
	{"context", "Context", false, "PACKAGE.Background()"},
	{"strings", "Reader", true, "PACKAGE.NewReader(string(DATA))"},
	{"strings", "Builder", true, "new(PACKAGE.Builder)"},
	{"math/big", "Int", true, "new(PACKAGE.Int).SetBytes(DATA)"},
}

// value returns an expression of a type, made from fuzzed values.
func (b *builder) value(t types.Type, name string, depth int) (string, bool) {
	t = unalias(t)
	if expression, ok := b.standardValue(t); ok {
		return expression, true
	}
	if _, ok := b.typeText(t, false); !ok {
		return "", false
	}
	named, _ := t.(*types.Named)
	convert := func(expression string) (string, bool) {
		if named == nil {
			return expression, true
		}
		typeName, _ := b.typeText(named, true)
		return typeName + "(" + expression + ")", true
	}
	switch shape := t.Underlying().(type) {
	case *types.Basic:
		if choice, ok := b.constant(named, name); ok {
			return choice, true
		}
		if isBasic(shape, types.IsString|types.IsBoolean|types.IsInteger|types.IsFloat) && shape.Kind() != types.Uintptr {
			return convert(b.fuzzed(name, types.Typ[shape.Kind()].Name()))
		}
	case *types.Array:
		if isBytes(types.NewSlice(shape.Elem())) {
			typeName, _ := b.typeText(t, true)
			data, array := b.fuzzed(name+"Bytes", "[]byte"), b.bind(name, typeName+"{}")
			b.Setup = append(b.Setup, fmt.Sprintf("copy(%s[:], %s)", array, data))
			return array, true
		}
	case *types.Pointer:
		element, ok := b.value(shape.Elem(), name, depth)
		if ok && strings.HasPrefix(element, "*") {
			return element[1:], true
		} else if ok {
			return "&" + b.bind(name, element), true
		}
	case *types.Signature:
		return b.callback(shape)
	case *types.Interface:
		if shape.Empty() {
			return b.anyInput(name), true
		} else if isError(t) {
			return b.use("io") + ".EOF", true
		}
	case *types.Slice:
		switch {
		case isBytes(shape):
			return convert(b.fuzzed(name, "[]byte"))
		case types.Identical(shape.Elem(), types.Typ[types.Rune]):
			return convert("[]rune(" + b.fuzzed(name, "string") + ")")
		case types.Identical(shape.Elem(), types.Typ[types.String]):
			return convert(fmt.Sprintf(`%s.Fields(%s)`, b.use("strings"), b.fuzzed(name, "string")))
		}
	}
	if named != nil && !b.isPlainStruct(named) {
		if variable, isPointer, ok := b.construct(named, name, depth); ok {
			if isPointer && !types.IsInterface(named) {
				return "*" + variable, true
			}
			return variable, true
		}
	}
	return b.literal(t, name, depth)
}

func (b *builder) standardValue(t types.Type) (string, bool) {
	if types.TypeString(t, nil) == "time.Time" {
		return fmt.Sprintf("%s.Unix(%s, 0).UTC()", b.use("time"), b.fuzzed("seconds", "int64")), true
	}
	wanted, isInterface := t.Underlying().(*types.Interface)
	for _, one := range standardValues {
		if b.known.listed[one.path] == nil {
			continue
		}
		own := b.known.standard(one.path, one.name)
		if one.isPointer {
			own = types.NewPointer(own)
		}
		// A buffer has a `String` method too, but it is no useful value for a `fmt.Stringer`.
		fits := isInterface && !wanted.Empty() && wanted.Method(0).Name() != "String" && types.Implements(own, wanted)
		if !fits && !types.Identical(own, t) {
			continue
		}
		var pairs []string
		if strings.Contains(one.expression, "PACKAGE") {
			pairs = append(pairs, "PACKAGE", b.use(one.path))
		}
		if strings.Contains(one.expression, "BYTES") {
			pairs = append(pairs, "BYTES", b.use("bytes"))
		}
		if strings.Contains(one.expression, "DATA") {
			pairs = append(pairs, "DATA", b.fuzzed("data", "[]byte"))
		}
		return strings.NewReplacer(pairs...).Replace(one.expression), true
	}
	return "", false
}

// isPlainStruct reports whether callers are meant to write a struct as a literal.
func (b *builder) isPlainStruct(named *types.Named) bool {
	fields, ok := named.Underlying().(*types.Struct)
	return ok && isOpen(fields) && !b.known.hasMaker(named)
}

// isOpen reports whether all fields of a struct are exported.
func isOpen(fields *types.Struct) bool {
	for index := 0; index < fields.NumFields(); index++ {
		if !fields.Field(index).Exported() {
			return false
		}
	}
	return true
}

// literal writes a struct with its simple fields set, or a slice or a map with one element.
func (b *builder) literal(t types.Type, name string, depth int) (string, bool) {
	var parts []string
	switch shape := t.Underlying().(type) {
	case *types.Struct:
		// A type with a constructor, or from another module, may have rules that a literal breaks.
		named, ok := t.(*types.Named)
		if !ok || !b.known.isOwn(named.Obj().Pkg()) || !isOpen(shape) && b.known.hasMaker(named) {
			return "", false
		}
		for index := 0; index < shape.NumFields(); index++ {
			field := shape.Field(index)
			if value, ok := b.field(field, depth, len(parts)); ok {
				parts = append(parts, "\n\t"+field.Name()+": "+value+",")
			} else if !field.Exported() || !isBasic(field.Type(), types.IsConstType) {
				b.HasUnsetFields = true
			}
		}
		if len(parts) > 0 {
			parts = []string{strings.Join(parts, "") + "\n"}
		}
	case *types.Slice:
		if depth >= mostDepth {
			return "", false
		}
		element, ok := b.value(shape.Elem(), name, depth+1)
		if !ok {
			return "", false
		}
		parts = []string{element}
	case *types.Map:
		if depth >= mostDepth || !isBasic(shape.Key(), types.IsConstType) {
			return "", false
		}
		key, hasKey := b.value(shape.Key(), "key", depth+1)
		element, ok := b.value(shape.Elem(), name, depth+1)
		if !hasKey || !ok {
			return "", false
		}
		parts = []string{key + ": " + element}
	default:
		return "", false
	}
	typeName, _ := b.typeText(t, true)
	return b.bind(name, typeName+"{"+strings.Join(parts, "")+"}"), true
}

// field gives a value to a switch, a choice or a text. Sizes and limits keep their defaults.
func (b *builder) field(field *types.Var, depth, count int) (string, bool) {
	t, name := unalias(field.Type()), lowerFirst(field.Name())
	if _, ok := b.typeText(t, false); !ok || !field.Exported() || count >= mostFields {
		return "", false
	}
	named, _ := t.(*types.Named)
	if choice, ok := b.constant(named, name); ok {
		return choice, true
	}
	isText := isBasic(t, types.IsString) || isBytes(t)
	isResource := resourceName.MatchString(name) && b.known.usesSystem(field.Pkg())
	if isBasic(t, types.IsBoolean) || isText && depth == 0 && !isResource {
		return b.value(t, name, depth)
	}
	return "", false
}

// constant picks one of the constants that the target declares for a type.
func (b *builder) constant(named *types.Named, name string) (string, bool) {
	if named == nil || !isBasic(named, types.IsOrdered) || !b.known.isOwn(named.Obj().Pkg()) {
		return "", false
	}
	own := b.known.publicName(named).Pkg()
	var constants []*types.Const
	for _, object := range exported(own) {
		if one, ok := object.(*types.Const); ok && types.Identical(one.Type(), named) {
			constants = append(constants, one)
		}
	}
	if len(constants) < 2 || len(constants) > 255 {
		return "", false
	}
	sort.SliceStable(constants, func(one, other int) bool {
		return constant.Compare(constants[one].Val(), token.LSS, constants[other].Val())
	})
	var names []string
	for _, one := range constants {
		names = append(names, b.use(own.Path())+"."+one.Name())
	}
	typeName, _ := b.typeText(named, true)
	return b.choose(typeName, name, names), true
}

func (b *builder) choose(typeName, name string, choices []string) string {
	choice := b.fuzzed(name+"Choice", "uint8")
	return fmt.Sprintf("[]%s{%s}[%s%%%d]", typeName, strings.Join(choices, ", "), choice, len(choices))
}

// anyInput returns one of the values that JSON has, or bytes.
func (b *builder) anyInput(name string) string {
	b.HasGuessedType = true
	text := b.fuzzed(name+"Text", "string")
	choices := []string{
		text,
		"[]byte(" + text + ")",
		"int64(len(" + text + "))",
		"[]any{" + text + ", 1.5, true}",
		"map[string]any{" + text + ": " + text + "}",
	}
	return b.bind(name, b.choose("any", name, choices))
}

// output returns a pointer for a decoder to fill in.
func (b *builder) output() string {
	record := "new(struct {\n\tA string\n\tB int\n\tC []float64\n\tD map[string]bool\n\tE *struct{ A any }\n\tF [2]byte\n})"
	return b.bind("output", b.choose("any", "output", []string{"new(any)", "new(map[string]any)", "new([]any)", "new(string)", record}))
}

// callback returns a function that ignores its arguments, if its results have harmless zero values.
func (b *builder) callback(shape *types.Signature) (string, bool) {
	for index := 0; index < shape.Results().Len(); index++ {
		if t := shape.Results().At(index).Type(); !isError(t) && !isBasic(t, types.IsConstType) {
			return "", false
		}
	}
	text, _ := b.typeText(shape, true)
	return text + " { return }", true
}

// typeText writes a type as a caller would, if one can. With isUsed, it imports the packages that it names.
func (b *builder) typeText(t types.Type, isUsed bool) (string, bool) {
	ok := true
	inner := func(t types.Type) string {
		text, isWritten := b.typeText(t, isUsed)
		ok = ok && isWritten
		return text
	}
	list := func(tuple *types.Tuple, isVariadic bool) string {
		var parts []string
		for index := 0; index < tuple.Len(); index++ {
			text := inner(tuple.At(index).Type())
			if isVariadic && index == tuple.Len()-1 {
				text = "..." + strings.TrimPrefix(text, "[]")
			}
			parts = append(parts, "_ "+text)
		}
		return "(" + strings.Join(parts, ", ") + ")"
	}
	var text string
	switch t := unalias(t).(type) {
	case *types.Basic:
		text, ok = t.Name(), t.Kind() != types.UnsafePointer
	case *types.Pointer:
		text = "*" + inner(t.Elem())
	case *types.Slice:
		text = "[]" + inner(t.Elem())
	case *types.Array:
		text = fmt.Sprintf("[%d]%s", t.Len(), inner(t.Elem()))
	case *types.Map:
		text = "map[" + inner(t.Key()) + "]" + inner(t.Elem())
	case *types.Signature:
		text = "func" + list(t.Params(), t.Variadic()) + strings.TrimSuffix(" "+list(t.Results(), false), " ()")
	case *types.Interface:
		text, ok = "any", t.Empty()
	case *types.Named:
		name := b.known.publicName(t)
		switch {
		case name == nil || t.TypeParams().Len() > 0:
			ok = false
		case name.Pkg() == nil:
			text = name.Name()
		case isUsed:
			text = b.use(name.Pkg().Path()) + "." + name.Name()
		default:
			text = name.Pkg().Name() + "." + name.Name()
		}
	default:
		ok = false
	}
	return text, ok
}

func isAny(t types.Type) bool {
	shape, ok := t.Underlying().(*types.Interface)
	return ok && shape.Empty()
}
