package main

import (
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"regexp"
	"strings"
)

// mostDepth is the longest chain of constructors behind one argument.
const mostDepth = 3

var (
	decoderName  = regexp.MustCompile(`Unmarshal|Decode|Deserialize|Unpack|^Read|^Load|^Parse`)
	fillerName   = regexp.MustCompile(`^(Unmarshal|GobDecode|Scan$)`)
	outputName   = regexp.MustCompile(`^(dst|dest|out)$`)
	resourceName = regexp.MustCompile(`(?i)file|path|dir|folder|cmd|command|addr|host|url`)
	systemVerb   = regexp.MustCompile(`File|Dir|Open|Dial|Listen|Exec|Remove`)
)

// call is the source of a function that turns fuzzed values into one call of the target.
type call struct {
	Parameters []parameter `json:"parameters,omitempty"`
	// Imports has the name of each package, by its path.
	Imports map[string]string `json:"imports"`
	// Setup builds the arguments, and returns if a constructor refuses its input.
	Setup []string `json:"setup,omitempty"`
	Call  string   `json:"call"`
	Docs  string   `json:"docs"`
	// Answer makes the call and passes its result to `$Answer`. It is empty if there is no result to compare.
	Answer string `json:"answer"`
	// CanRefuse is set if the function returns an error.
	CanRefuse bool `json:"can_refuse"`
	// HasGuessedType is set if a parameter accepts any type, so that one had to be picked.
	HasGuessedType bool `json:"has_guessed_type"`
	// HasUnsetFields is set if a struct was made without a constructor and may be incomplete.
	HasUnsetFields bool `json:"has_unset_fields"`
}

// parameter is one fuzzed value. Its type is []byte, string, bool or a predeclared number type.
type parameter struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// builder writes a call, one argument at a time.
type builder struct {
	call
	known *catalogue
	names map[string]bool
	// filled is the variable that the call fills in, if there is one.
	filled string
}

func newBuilder(known *catalogue) *builder {
	return &builder{call: call{Imports: map[string]string{}}, known: known, names: map[string]bool{"call": true}}
}

// entryCall writes the call of an entry point. The error says why it cannot be called.
func (b *builder) entryCall(one callable) (*call, error) {
	expression, err := b.invoke(one, 0)
	if err != nil {
		return nil, err
	}
	if len(b.Parameters) == 0 {
		return nil, errors.New("it takes no input that can be fuzzed")
	}
	results := signature(one.function).Results()
	b.Call, b.Docs = expression, b.known.docs[place(one.function.Pos())]
	b.CanRefuse = results.Len() > 0 && isError(results.At(results.Len()-1).Type())
	reader := b.known.standard("io", "Reader").Underlying().(*types.Interface)
	switch {
	case results.Len() == 1 && one.function.Name() == "Next" && isBasic(results.At(0).Type(), types.IsBoolean):
		count := b.fresh("count")
		b.Call = fmt.Sprintf("for %s := 0; %[1]s < 1000 && %s; %[1]s++ {\n}", count, expression)
	case results.Len() == 1 && types.IsInterface(results.At(0).Type()) && types.Implements(results.At(0).Type(), reader):
		name := b.fresh("reader")
		b.Call = fmt.Sprintf("if %s := %s; %[1]s != nil {\n\t%[3]s.CopyN(%[3]s.Discard, %[1]s, 1<<20)\n}", name, expression, b.use("io"))
	default:
		b.Answer = b.answer(expression, results)
	}
	return &b.call, nil
}

func (b *builder) answer(expression string, results *types.Tuple) string {
	switch count := results.Len(); {
	case count == 1 && b.CanRefuse && b.filled != "":
		return fmt.Sprintf("$Answer(%s, %s)", b.filled, expression)
	case count == 1 && b.CanRefuse:
		return fmt.Sprintf("$Answer(true, %s)", expression)
	case count == 1:
		return fmt.Sprintf("$Answer(%s, nil)", expression)
	case count == 2 && b.CanRefuse:
		return fmt.Sprintf("$Answer(%s)", expression)
	case count == 2 && isBasic(results.At(1).Type(), types.IsBoolean):
		return fmt.Sprintf("if value, ok := %s; ok {\n\t$Answer(value, nil)\n}", expression)
	}
	return ""
}

// invoke builds a function's arguments, and returns the expression that calls it.
func (b *builder) invoke(one callable, depth int) (string, error) {
	callee, shape, err := b.callee(one, depth)
	if err != nil {
		return "", err
	}
	var arguments []string
	for index := 0; index < shape.Params().Len(); index++ {
		param, dots := shape.Params().At(index), ""
		if shape.Variadic() && index == shape.Params().Len()-1 {
			// The rest are usually options, which keep their defaults.
			element := param.Type().(*types.Slice).Elem()
			if depth > 0 || !isBasic(element, types.IsString) && !isBytes(element) && !isAny(element) {
				break
			}
			dots = "..."
		}
		argument, err := b.argument(one.function, param, depth)
		if err != nil {
			return "", err
		}
		arguments = append(arguments, argument+dots)
	}
	return callee + "(" + strings.Join(arguments, ", ") + ")", nil
}

// callee returns the expression for a function or a bound method, and its signature.
func (b *builder) callee(one callable, depth int) (string, *types.Signature, error) {
	name, shape := one.function.Name(), signature(one.function)
	if one.receiver == nil {
		callee := b.use(one.function.Pkg().Path()) + "." + name
		if shape.TypeParams().Len() == 0 {
			return callee, shape, nil
		}
		return instantiate(callee, shape)
	}
	if one.receiver.TypeParams().Len() > 0 {
		return "", nil, errors.New("it is a method of a generic type")
	}
	typeName, _ := b.typeText(one.receiver, false)
	variable := lowerFirst(one.receiver.Obj().Name())
	if fillerName.MatchString(name) && !types.IsInterface(one.receiver) && shape.Params().Len() == 1 {
		// Such a method fills in an empty value.
		typeName, _ = b.typeText(one.receiver, true)
		b.filled = b.bind(variable, "new("+typeName+")")
		return b.filled + "." + name, shape, nil
	}
	value, ok := b.value(one.receiver, variable, depth)
	if !ok {
		return "", nil, fmt.Errorf("no way was found to make its receiver, a `%s`", typeName)
	}
	return b.bind(variable, strings.TrimPrefix(value, "*")) + "." + name, shape, nil
}

// instantiate gives all of a generic function's type parameters the first type that fits.
func instantiate(callee string, shape *types.Signature) (string, *types.Signature, error) {
	for _, choice := range []types.Type{types.Typ[types.String], bytesType, types.Typ[types.Int]} {
		var choices []types.Type
		var names []string
		for len(choices) < shape.TypeParams().Len() {
			choices, names = append(choices, choice), append(names, choice.String())
		}
		if instance, err := types.Instantiate(nil, shape, choices, true); err == nil {
			return callee + "[" + strings.Join(names, ", ") + "]", instance.(*types.Signature), nil
		}
	}
	return "", nil, errors.New("no simple type fits its type parameters")
}

func (b *builder) argument(function *types.Func, param *types.Var, depth int) (string, error) {
	name, t, shape := param.Name(), param.Type(), signature(function)
	isText := isBasic(t, types.IsString)
	switch {
	case isText && b.known.usesSystem(function.Pkg()) && b.namesResource(function, name):
		return "", fmt.Errorf("its parameter `%s` may name a file, a program or a host", name)
	case isBytes(t) && outputName.MatchString(name) && shape.Params().Len() > 1:
		if shape.Results().Len() > 0 && isBytes(shape.Results().At(0).Type()) {
			return "nil", nil
		}
		// The caller must give enough room for the output.
		return "make([]byte, 1<<16)", nil
	case isAny(t) && decoderName.MatchString(function.Name()):
		b.filled = b.output()
		return b.filled, nil
	}
	if value, ok := b.value(t, name, depth); ok {
		return value, nil
	}
	shown := types.TypeString(t, (*types.Package).Name)
	return "", fmt.Errorf("no way was found to make its parameter `%s`", strings.TrimSpace(name+" "+shown))
}

// namesResource reports whether a text parameter may be a path or an address. A parser only reads one.
func (b *builder) namesResource(function *types.Func, name string) bool {
	if systemVerb.MatchString(function.Name()) {
		return true
	}
	isParser := strings.HasPrefix(function.Name(), "Parse") && !strings.Contains(strings.ToLower(name), "file")
	return resourceName.MatchString(name) && !isParser
}

// construct calls the best constructor of a type. It returns a variable, and whether that is a pointer.
func (b *builder) construct(named *types.Named, name string, depth int) (string, bool, bool) {
	best := b.known.constructor(named, depth)
	if best == nil {
		return "", false, false
	}
	expression, err := b.invoke(*best, depth+1)
	if err != nil {
		return "", false, false
	}
	results, variable := signature(best.function).Results(), b.fresh(name)
	_, isPointer := unalias(results.At(0).Type()).(*types.Pointer)
	variables, refusals := []string{variable}, []string{}
	for index := 1; index < results.Len(); index++ {
		other := "_"
		if t := results.At(index).Type(); isError(t) {
			other = b.fresh("err")
			refusals = append(refusals, other+" != nil")
		} else if index == results.Len()-1 && isBasic(t, types.IsBoolean) {
			other = b.fresh("ok")
			refusals = append(refusals, "!"+other)
		}
		variables = append(variables, other)
	}
	if isPointer || types.IsInterface(results.At(0).Type()) {
		refusals = append(refusals, variable+" == nil")
	}
	b.Setup = append(b.Setup, strings.Join(variables, ", ")+" := "+expression)
	if len(refusals) > 0 {
		b.Setup = append(b.Setup, "if "+strings.Join(refusals, " || ")+" {\n\treturn\n}")
	}
	return variable, isPointer, true
}

// constructor picks the function that makes a type. One that reads fuzzed text makes the most varied
// values, so it is preferred, and after that the simplest. Each step goes deeper, so the choice ends even
// if types are made from each other.
func (c *catalogue) constructor(named *types.Named, depth int) *callable {
	name := c.publicName(named)
	if depth >= mostDepth || name == nil || !c.isOwn(name.Pkg()) {
		return nil
	}
	key := fmt.Sprint(named, depth)
	if best, ok := c.chosen[key]; ok {
		return best
	}
	own, err := c.importer.Import(name.Pkg().Path())
	check(err)
	var best *callable
	bestScore := 0
	for _, one := range c.callables(own) {
		one, trial := one, newBuilder(c)
		if one.receiver == named || !makes(one.function, named) {
			continue
		}
		if _, err := trial.invoke(one, depth+1); err != nil {
			continue
		}
		if score := trial.score(one); best == nil || score > bestScore {
			best, bestScore = &one, score
		}
	}
	c.chosen[key] = best
	return best
}

// hasMaker reports whether a function of a type's package returns one, even if it cannot be called.
func (c *catalogue) hasMaker(named *types.Named) bool {
	for _, object := range exported(named.Obj().Pkg()) {
		if function, ok := object.(*types.Func); ok && makes(function, named) {
			return true
		}
	}
	return false
}

func makes(function *types.Func, named *types.Named) bool {
	if signature(function).Results().Len() == 0 {
		return false
	}
	result := signature(function).Results().At(0).Type()
	if wanted, ok := named.Underlying().(*types.Interface); ok {
		return types.Implements(result, wanted) && !isError(result)
	}
	return types.Identical(pointee(result), named)
}

func (b *builder) score(one callable) int {
	score, name, hasText := -len(b.Setup), one.function.Name(), false
	for _, param := range b.Parameters {
		hasText = hasText || param.Type == "string" || param.Type == "[]byte"
	}
	for _, rule := range []struct {
		applies bool
		points  int
	}{
		{hasText, 6},
		{strings.HasPrefix(name, "New") || strings.HasPrefix(name, "Parse"), 4},
		{strings.HasPrefix(name, "Must"), -20},
		{one.receiver != nil, -2},
		{b.HasGuessedType, -6},
		{true, -signature(one.function).Params().Len()},
	} {
		if rule.applies {
			score += rule.points
		}
	}
	return score
}

// use imports a package, and returns its name in the generated code.
func (b *builder) use(path string) string {
	if name, ok := b.Imports[path]; ok {
		return name
	}
	base := path[strings.LastIndex(path, "/")+1:]
	if listed := b.known.listed[path]; listed != nil {
		base = listed.Name
	}
	name := base
	for number := 2; b.names[name] || types.Universe.Lookup(name) != nil; number++ {
		name = fmt.Sprint(base, number)
	}
	b.names[name], b.Imports[path] = true, name
	return name
}

// fresh returns an unused name for a variable.
func (b *builder) fresh(base string) string {
	if !token.IsIdentifier(base) || base == "_" {
		base = "value"
	}
	name := base
	for number := 2; b.names[name] || b.known.packageNames[name] || types.Universe.Lookup(name) != nil; number++ {
		name = fmt.Sprint(base, number)
	}
	b.names[name] = true
	return name
}

// bind returns a variable that holds the value of an expression.
func (b *builder) bind(name, expression string) string {
	if token.IsIdentifier(expression) {
		return expression
	}
	name = b.fresh(name)
	b.Setup = append(b.Setup, name+" := "+expression)
	return name
}

// fuzzed adds a parameter, and returns its name.
func (b *builder) fuzzed(name, typeName string) string {
	name = b.fresh(name)
	b.Parameters = append(b.Parameters, parameter{name, typeName})
	return name
}

func lowerFirst(name string) string {
	if strings.ToUpper(name) == name {
		return strings.ToLower(name)
	}
	letters := []rune(name)
	return strings.ToLower(string(letters[:1])) + string(letters[1:])
}
