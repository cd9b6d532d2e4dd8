package main

import (
	"encoding/hex"
	"go/ast"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	longestSeed = 4096
	mostSeeds   = 2000
	longestWord = 16
	mostWords   = 500
)

// harvest returns a package's literals and small test files as seeds, and the short literals of the
// code that ships as words to insert.
func harvest(folder string, shipped, tests []sourceFile) (seeds, words [][]byte) {
	own := literals(shipped)
	return distinct(append(append(literals(tests), testData(folder)...), own...), longestSeed, mostSeeds),
		distinct(own, longestWord, mostWords)
}

func literals(files []sourceFile) (found []string) {
	for _, file := range files {
		ast.Inspect(file.tree, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.ImportSpec:
				return false
			case *ast.CompositeLit:
				if data, ok := byteList(node); ok {
					found = append(found, data)
				}
			case *ast.BasicLit:
				found = append(found, meanings(node)...)
			}
			return true
		})
	}
	return found
}

// meanings returns a literal's text, and the bytes that it may stand for.
func meanings(literal *ast.BasicLit) []string {
	if number, err := strconv.ParseUint(literal.Value, 0, 8); err == nil {
		return []string{string([]byte{byte(number)})}
	}
	text, err := strconv.Unquote(literal.Value)
	if err != nil {
		return []string{literal.Value}
	}
	if data, err := hex.DecodeString(strings.TrimPrefix(text, "0x")); err == nil {
		return []string{text, string(data)}
	}
	return []string{text}
}

// byteList reads a list such as {0x01, 'a'}.
func byteList(list *ast.CompositeLit) (string, bool) {
	var data []byte
	for _, element := range list.Elts {
		literal, ok := element.(*ast.BasicLit)
		if !ok || literal.Kind == token.STRING || len(meanings(literal)[0]) != 1 {
			return "", false
		}
		data = append(data, meanings(literal)[0]...)
	}
	return string(data), len(data) > 1
}

// testData reads the small files in the folders in which Go projects keep test inputs.
func testData(folder string) (found []string) {
	_ = filepath.WalkDir(folder, func(path string, file fs.DirEntry, err error) error {
		if err != nil || len(found) >= 10*mostSeeds || file.Name() == "vendor" {
			return filepath.SkipDir
		}
		inside := strings.ToLower(strings.TrimPrefix(filepath.Dir(path), folder))
		isInput := strings.Contains(inside, "test") || strings.Contains(inside, "corpus") || strings.Contains(inside, "fixture")
		if !isInput || !file.Type().IsRegular() || strings.HasSuffix(path, ".go") {
			return nil
		}
		if facts, err := file.Info(); err == nil && facts.Size() <= longestSeed {
			data, _ := os.ReadFile(path)
			found = append(found, string(data))
		}
		return nil
	})
	return found
}

// distinct returns at most about `most` of the texts, taken evenly from the whole list.
func distinct(texts []string, longest, most int) (kept [][]byte) {
	seen := map[string]bool{"": true}
	var all []string
	for _, text := range texts {
		if len(text) <= longest && !seen[text] {
			seen[text], all = true, append(all, text)
		}
	}
	for index := 0; index < len(all); index += 1 + (len(all)-1)/most {
		kept = append(kept, []byte(all[index]))
	}
	return kept
}
