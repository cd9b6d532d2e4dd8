package main

import (
	"fmt"
	"go/ast"
	"go/token"
	"strconv"
	"strings"
)

// fuzzTest is a FuzzXxx function and the declarations that it uses, cut out of their test files. In
// them, testing.F and testing.T are replaced by types that also work in a reproducer, and the
// function is called runFuzzXxx, so that `go test` leaves it alone.
type fuzzTest struct {
	// Package is the name in the files' package clause.
	Package string     `json:"package"`
	Files   []testFile `json:"files,omitempty"`
	// PrivateName is an unexported name of the package that the test uses, if there is one.
	PrivateName string `json:"private_name"`
}

// testFile is what follows the package clause. A line keeps the number that it has in the original.
type testFile struct {
	Path string `json:"path"`
	Text string `json:"text"`
	// UsesPackage is set if the text names something that the package's own files declare.
	UsesPackage bool `json:"uses_package"`
}

// listFuzzTests takes the test files that share one package clause.
func (c *catalogue) listFuzzTests(listed *listedPackage, files []sourceFile) (entries []entry) {
	for _, file := range files {
		for _, declaration := range file.tree.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if ok && isFuzzTest(function) {
				name, at := function.Name.Name, positions.Position(function.Pos())
				entries = append(entries, entry{name, name, at.Filename, at.Line, nil, c.extract(listed, files, name)})
			}
		}
	}
	return entries
}

func isFuzzTest(function *ast.FuncDecl) bool {
	params := function.Type.Params.List
	if function.Recv != nil || !strings.HasPrefix(function.Name.Name, "Fuzz") || len(params) != 1 {
		return false
	}
	pointer, ok := params[0].Type.(*ast.StarExpr)
	return ok && testingType(pointer.X) == "F"
}

// testingType returns "T" for testing.T and "F" for testing.F.
func testingType(node ast.Node) string {
	if selector, ok := node.(*ast.SelectorExpr); ok {
		if from, ok := selector.X.(*ast.Ident); ok && from.Name == "testing" && strings.Contains("T F", selector.Sel.Name) {
			return selector.Sel.Name
		}
	}
	return ""
}

func (c *catalogue) extract(listed *listedPackage, files []sourceFile, name string) *fuzzTest {
	needed, kept := map[string]bool{name: true}, map[ast.Decl]bool{}
	for hasGrown := true; hasGrown; {
		hasGrown = false
		for _, file := range files {
			for _, declaration := range file.tree.Decls {
				if !kept[declaration] && isNeeded(declaration, needed) {
					kept[declaration], hasGrown = true, true
					addUses(declaration, needed)
				}
			}
		}
	}
	test := &fuzzTest{Package: files[0].tree.Name.Name}
	for _, file := range files {
		var declarations []ast.Decl
		used := map[string]bool{}
		for _, declaration := range file.tree.Decls {
			if kept[declaration] {
				declarations = append(declarations, declaration)
				addUses(declaration, used)
			}
		}
		if len(declarations) == 0 {
			continue
		}
		cut := testFile{Path: file.path, Text: c.rewrite(file, declarations, used)}
		for _, name := range file.tree.Unresolved {
			if test.Package == listed.Name && used[name.Name] && declares(c.sources[listed], name.Name) {
				cut.UsesPackage = true
				if !name.IsExported() {
					test.PrivateName = name.Name
				}
			}
		}
		test.Files = append(test.Files, cut)
	}
	return test
}

// isNeeded reports whether a declaration has a needed name, is a method of one, or sets one up.
func isNeeded(declaration ast.Decl, needed map[string]bool) bool {
	names := map[string]bool{}
	switch declaration := declaration.(type) {
	case *ast.FuncDecl:
		if declaration.Recv != nil {
			addUses(declaration.Recv.List[0].Type, names)
		} else if declaration.Name.Name != "init" {
			names[declaration.Name.Name] = true
		} else {
			ast.Inspect(declaration, func(node ast.Node) bool {
				if assignment, ok := node.(*ast.AssignStmt); ok && assignment.Tok == token.ASSIGN {
					addUses(assignment.Lhs[0], names)
				}
				return true
			})
		}
	case *ast.GenDecl:
		for _, spec := range declaration.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				names[spec.Name.Name] = true
			case *ast.ValueSpec:
				for _, name := range spec.Names {
					names[name.Name] = true
				}
			}
		}
	}
	for name := range names {
		if needed[name] && name != "_" {
			return true
		}
	}
	return false
}

// addUses adds the names that a node uses, leaving out fields, methods and local variables.
func addUses(node ast.Node, names map[string]bool) {
	ast.Inspect(node, func(inner ast.Node) bool {
		switch inner := inner.(type) {
		case *ast.SelectorExpr:
			if testingType(inner) == "" {
				addUses(inner.X, names)
			}
			return false
		case *ast.Ident:
			if inner.Obj == nil || !isLocal[inner.Obj] {
				names[inner.Name] = true
			}
		case *ast.FuncDecl:
			markLocals(inner)
		}
		return true
	})
}

// isLocal holds the parameters and variables of the functions that addUses has entered.
var isLocal = map[*ast.Object]bool{}

func markLocals(function *ast.FuncDecl) {
	ast.Inspect(function, func(node ast.Node) bool {
		if name, ok := node.(*ast.Ident); ok && name.Obj != nil && name != function.Name && name.Obj.Pos() == name.Pos() {
			isLocal[name.Obj] = true
		}
		return true
	})
}

func declares(files []sourceFile, name string) bool {
	for _, file := range files {
		if file.tree.Scope.Lookup(name) != nil {
			return true
		}
	}
	return false
}

// rewrite returns a file's kept declarations, after the imports that they use.
func (c *catalogue) rewrite(file sourceFile, declarations []ast.Decl, used map[string]bool) string {
	var text strings.Builder
	offset := func(at token.Pos) int { return positions.PositionFor(at, false).Offset }
	for _, spec := range file.tree.Imports {
		path, _ := strconv.Unquote(spec.Path.Value)
		if name := c.importName(spec, path); used[name] || name == "_" && path == "embed" || name == "." {
			fmt.Fprintf(&text, "import %s\n", file.text[offset(spec.Pos()):offset(spec.End())])
		}
	}
	for _, declaration := range declarations {
		start := declaration.Pos()
		if general, ok := declaration.(*ast.GenDecl); ok && general.Doc != nil {
			// The comment may hold a directive such as go:embed.
			start = general.Doc.Pos()
		}
		fmt.Fprintf(&text, "\n//line :%d:1\n", positions.Position(start).Line)
		from := offset(start)
		ast.Inspect(declaration, func(node ast.Node) bool {
			if name := testingType(node); name != "" {
				fmt.Fprintf(&text, "%sfuzzing%s", file.text[from:offset(node.Pos())], name)
				from = offset(node.End())
			} else if function, ok := node.(*ast.FuncDecl); ok && isFuzzTest(function) {
				fmt.Fprintf(&text, "%srun", file.text[from:offset(function.Name.Pos())])
				from = offset(function.Name.Pos())
			}
			return true
		})
		fmt.Fprintf(&text, "%s\n", file.text[from:offset(declaration.End())])
	}
	return text.String()
}

// importName returns the name that an import declares. For a package that was not listed, it goes by
// the convention that goimports assumes.
func (c *catalogue) importName(spec *ast.ImportSpec, path string) string {
	if spec.Name != nil {
		return spec.Name.Name
	} else if listed := c.listed[path]; listed != nil && listed.Name != "" {
		return listed.Name
	}
	parts := strings.Split(path, "/")
	name := parts[len(parts)-1]
	if _, err := strconv.Atoi(strings.TrimPrefix(name, "v")); err == nil && len(parts) > 1 {
		name = parts[len(parts)-2]
	}
	return strings.Split(strings.TrimPrefix(name, "go-"), ".")[0]
}
