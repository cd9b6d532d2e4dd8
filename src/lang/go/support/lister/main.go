// The lister says what can be fuzzed in some packages. It reads the output of `go list` from
// standard input and prints JSON. It reads the packages' types and source, and runs none of them.
package main

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
)

// listedPackage is what `go list` says about a package, and what is wanted from it.
type listedPackage struct {
	ImportPath, Name, Dir, Export                         string
	GoFiles, CgoFiles, TestGoFiles, XTestGoFiles, Imports []string
	// IsOwn marks a package of the target, and IsCalled one whose functions are to be listed.
	IsOwn, IsCalled bool
}

// listing is the answer for one package.
type listing struct {
	Package string   `json:"package"`
	Entries []entry  `json:"entries,omitempty"`
	Notes   []note   `json:"notes,omitempty"`
	Seeds   [][]byte `json:"seeds,omitempty"`
	Words   [][]byte `json:"words,omitempty"`
}

// entry is a call or a fuzz test that can be searched. Either Call or Test is set.
type entry struct {
	Name   string    `json:"name"`
	Symbol string    `json:"symbol"`
	File   string    `json:"file"`
	Line   int       `json:"line"`
	Call   *call     `json:"call,omitempty"`
	Test   *fuzzTest `json:"test,omitempty"`
}

// note says why a function cannot be searched.
type note struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

// sourceFile is a parsed file and its text.
type sourceFile struct {
	path string
	text []byte
	tree *ast.File
}

var positions = token.NewFileSet()

func main() {
	var packages []*listedPackage
	check(json.NewDecoder(os.Stdin).Decode(&packages))
	known := newCatalogue(packages)
	answers := []listing{}
	for _, one := range packages {
		if !one.IsOwn {
			continue
		}
		answer := listing{Package: one.ImportPath}
		if one.IsCalled {
			check(known.listCalls(one, &answer))
		}
		inside, outside := parse(one.Dir, one.TestGoFiles), parse(one.Dir, one.XTestGoFiles)
		for _, tests := range [][]sourceFile{inside, outside} {
			answer.Entries = append(answer.Entries, known.listFuzzTests(one, tests)...)
		}
		if len(answer.Entries) > 0 {
			answer.Seeds, answer.Words = harvest(one.Dir, known.sources[one], append(inside, outside...))
		}
		answers = append(answers, answer)
	}
	check(json.NewEncoder(os.Stdout).Encode(answers))
}

// parse leaves out a file that cannot be read or parsed, since the compiler has already reported it.
func parse(folder string, names []string) (files []sourceFile) {
	for _, name := range names {
		path := filepath.Join(folder, name)
		text, err := os.ReadFile(path)
		if err != nil {
			continue
		}
		if tree, err := parser.ParseFile(positions, path, text, parser.ParseComments); err == nil {
			files = append(files, sourceFile{path, text, tree})
		}
	}
	return files
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
