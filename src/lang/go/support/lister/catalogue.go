package main

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"regexp"
	"strings"
)

var internalPath = regexp.MustCompile(`(^|/)(internal|vendor)(/|$)`)

// catalogue holds the types and the source of the target's packages.
type catalogue struct {
	importer types.Importer
	listed   map[string]*listedPackage
	// packageNames are the names that a generated variable must not hide.
	packageNames map[string]bool
	sources      map[*listedPackage][]sourceFile
	// docs has each function's comment, by its file and line.
	docs map[string]string
	// aliases has the public name of each type that is declared where a caller cannot import it.
	aliases map[*types.TypeName]*types.TypeName
	// functions remembers the result of callables.
	functions map[*types.Package][]callable
	// chosen remembers the best constructor of a type at each depth.
	chosen map[string]*callable
}

// callable is a function, or a method and the type that it is called on.
type callable struct {
	function *types.Func
	receiver *types.Named
}

func newCatalogue(packages []*listedPackage) *catalogue {
	c := &catalogue{
		listed:       map[string]*listedPackage{},
		packageNames: map[string]bool{},
		sources:      map[*listedPackage][]sourceFile{},
		docs:         map[string]string{},
		aliases:      map[*types.TypeName]*types.TypeName{},
		functions:    map[*types.Package][]callable{},
		chosen:       map[string]*callable{},
	}
	c.importer = importer.ForCompiler(positions, "gc", func(path string) (io.ReadCloser, error) {
		if one := c.listed[path]; one != nil {
			return os.Open(one.Export)
		}
		return nil, fmt.Errorf("the package %s was not compiled", path)
	})
	for _, one := range packages {
		c.listed[one.ImportPath], c.packageNames[one.Name] = one, true
		if one.IsOwn {
			c.sources[one] = parse(one.Dir, append(one.GoFiles, one.CgoFiles...))
			c.readDocs(c.sources[one])
		}
	}
	return c
}

func (c *catalogue) readDocs(files []sourceFile) {
	for _, file := range files {
		ast.Inspect(file.tree, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				c.docs[place(node.Name.Pos())] = node.Doc.Text()
				return false
			case *ast.Field:
				if node.Doc != nil {
					c.docs[place(node.Pos())] = node.Doc.Text()
				}
			}
			return true
		})
	}
}

func place(at token.Pos) string {
	position := positions.Position(at)
	return fmt.Sprint(position.Filename, ":", position.Line)
}

// listCalls adds an entry or a note for each of a package's exported functions and methods.
func (c *catalogue) listCalls(listed *listedPackage, answer *listing) error {
	own, err := c.importer.Import(listed.ImportPath)
	if err != nil {
		return err
	}
	for _, object := range exported(own) {
		name, isType := object.(*types.TypeName)
		if !isType {
			continue
		}
		if named, ok := unalias(name.Type()).(*types.Named); ok && !isPublic(named.Obj()) {
			c.aliases[named.Obj()] = name
		}
	}
	// The aliases may have added types since another package's constructors were looked for.
	delete(c.functions, own)
	for _, one := range c.callables(own) {
		name := one.function.Name()
		if one.receiver != nil {
			name = c.publicName(one.receiver).Name() + "." + name
		}
		made, err := newBuilder(c).entryCall(one)
		if err != nil {
			answer.Notes = append(answer.Notes, note{name, err.Error()})
			continue
		}
		at := positions.Position(one.function.Pos())
		answer.Entries = append(answer.Entries, entry{name, one.function.Name(), at.Filename, at.Line, made, nil})
	}
	return nil
}

// callables returns a package's exported functions, and the methods of its exported types.
func (c *catalogue) callables(own *types.Package) (all []callable) {
	if known, ok := c.functions[own]; ok {
		return known
	}
	for _, object := range exported(own) {
		if function, ok := object.(*types.Func); ok {
			all = append(all, callable{function, nil})
		}
		named, ok := unalias(object.Type()).(*types.Named)
		if !ok || c.publicName(named) != object {
			continue
		}
		methods := types.NewMethodSet(types.NewPointer(named))
		if types.IsInterface(named) {
			methods = types.NewMethodSet(named)
		}
		for index := 0; index < methods.Len(); index++ {
			method := methods.At(index).Obj().(*types.Func)
			// A method that comes from another public type is searched there.
			declaring, _ := pointee(signature(method).Recv().Type()).(*types.Named)
			isBorrowed := len(methods.At(index).Index()) > 1 && declaring != nil && isPublic(declaring.Obj())
			if method.Exported() && c.isOwn(method.Pkg()) && !isBorrowed {
				all = append(all, callable{method, named})
			}
		}
	}
	c.functions[own] = all
	return all
}

func (c *catalogue) isOwn(one *types.Package) bool {
	return one != nil && c.listed[one.Path()] != nil && c.listed[one.Path()].IsOwn
}

// publicName returns the name by which a caller can refer to a type, or nil if there is none.
func (c *catalogue) publicName(named *types.Named) *types.TypeName {
	if isPublic(named.Obj()) {
		return named.Obj()
	}
	return c.aliases[named.Obj()]
}

// standard returns one of the standard library's types.
func (c *catalogue) standard(path, name string) types.Type {
	imported, err := c.importer.Import(path)
	check(err)
	return imported.Scope().Lookup(name).Type()
}

// usesSystem reports whether a package imports one that opens files, starts programs or connects.
func (c *catalogue) usesSystem(one *types.Package) bool {
	if listed := c.listed[one.Path()]; listed != nil {
		for _, path := range listed.Imports {
			if strings.Contains(" os os/exec io/ioutil net net/http syscall ", " "+path+" ") {
				return true
			}
		}
	}
	return false
}

func exported(one *types.Package) (objects []types.Object) {
	for _, name := range one.Scope().Names() {
		if token.IsExported(name) {
			objects = append(objects, one.Scope().Lookup(name))
		}
	}
	return objects
}

func isPublic(name *types.TypeName) bool {
	return name.Pkg() == nil || name.Exported() && !internalPath.MatchString(name.Pkg().Path())
}

// unalias does the work of types.Unalias, which older versions of Go lack.
func unalias(t types.Type) types.Type {
	for {
		alias, ok := t.(interface{ Rhs() types.Type })
		if !ok {
			return t
		}
		t = alias.Rhs()
	}
}

// pointee returns the type that t points to, or else t.
func pointee(t types.Type) types.Type {
	if pointer, ok := unalias(t).(*types.Pointer); ok {
		return unalias(pointer.Elem())
	}
	return unalias(t)
}

func signature(function *types.Func) *types.Signature {
	return function.Type().(*types.Signature)
}

func isError(t types.Type) bool {
	return types.Identical(t, types.Universe.Lookup("error").Type())
}

func isBasic(t types.Type, info types.BasicInfo) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&info != 0
}

var bytesType = types.NewSlice(types.Universe.Lookup("byte").Type())

func isBytes(t types.Type) bool {
	return types.Identical(t.Underlying(), bytesType)
}
