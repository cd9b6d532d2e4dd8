package harness

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
)

const longestText = 8192

// input has one value for each parameter: the bytes of a text, or a number in little-endian order.
type input struct {
	Values [][]byte `json:"values"`
	Nested *nesting `json:"nested,omitempty"`
	// Long has texts of any length that take the place of values, by their indexes.
	Long map[int][]byte `json:"long,omitempty"`
}

// nesting says that the end of one text, from the offset From, is repeated many times.
type nesting struct {
	Index int `json:"index"`
	From  int `json:"from"`
}

func isText(t reflect.Type) bool {
	return t.Kind() == reflect.String || t.Kind() == reflect.Slice
}

func (one input) size() (total int) {
	for _, value := range one.Values {
		total += len(value)
	}
	return total
}

func (one input) with(index int, value []byte) input {
	values := append([][]byte{}, one.Values...)
	values[index] = value
	return input{Values: values}
}

// store writes 16-bit numbers for the nested text's index plus one, its offset and the count of values,
// and then each value after its length.
func (one input) store(into []byte) {
	put := func(number int) {
		binary.LittleEndian.PutUint16(into, uint16(number))
		into = into[2:]
	}
	nested := nesting{Index: -1}
	if one.Nested != nil {
		nested = *one.Nested
	}
	put(nested.Index + 1)
	put(nested.From)
	put(len(one.Values))
	for _, value := range one.Values {
		put(len(value))
		into = into[copy(into, value):]
	}
}

// normalise gives each parameter a value of a valid length.
func (r *runner) normalise(one input) input {
	values := make([][]byte, len(r.Types))
	copy(values, one.Values)
	for index, t := range r.Types {
		value := values[index]
		if !isText(t) {
			values[index] = make([]byte, t.Size())
			copy(values[index], value)
			if t.Size() > 1 && r.HasSmallNumbers {
				values[index] = append([]byte{values[index][0] % 9}, make([]byte, t.Size()-1)...)
			}
		} else if len(value) > longestText {
			values[index] = value[:longestText]
		} else if value == nil {
			values[index] = []byte{}
		}
	}
	return input{values, one.Nested, one.Long}
}

// pack returns the arguments for Go's engine: each text, and then all numbers as one more. The engine
// gives each argument an equal share of its mutations, and changes a number only by small steps.
func (r *runner) pack(one input) (parts []interface{}) {
	var numbers []byte
	for index, t := range r.Types {
		if isText(t) {
			parts = append(parts, one.Values[index])
		} else {
			numbers = append(numbers, one.Values[index]...)
		}
	}
	if numbers != nil {
		parts = append(parts, numbers)
	}
	return parts
}

func (r *runner) unpack(parts [][]byte) input {
	values, numbers := make([][]byte, len(r.Types)), parts[len(parts)-1]
	for index, t := range r.Types {
		if isText(t) {
			values[index], parts = parts[0], parts[1:]
		} else if len(numbers) > 0 {
			values[index] = make([]byte, t.Size())
			numbers = numbers[copy(values[index], numbers):]
		}
	}
	return r.normalise(input{Values: values})
}

// values converts a case to the parameters' types. A slice has no spare capacity, as in a reproducer.
func (r *runner) values(one input, depth int) []reflect.Value {
	values := make([]reflect.Value, len(r.Types))
	for index, t := range r.Types {
		data, value := one.Values[index], reflect.New(t).Elem()
		if nested := one.Nested; nested != nil && nested.Index == index {
			data = append(data[:nested.From:nested.From], bytes.Repeat(data[nested.From:], depth)...)
		}
		if long, ok := one.Long[index]; ok {
			data = long
		}
		var wide [8]byte
		copy(wide[:], data)
		switch number := binary.LittleEndian.Uint64(wide[:]); {
		case t.Kind() == reflect.String:
			value.SetString(string(data))
		case t.Kind() == reflect.Slice:
			value.SetBytes(append(make([]byte, 0, len(data)), data...))
		case t.Kind() == reflect.Bool:
			value.SetBool(number%2 == 1)
		case t.Kind() == reflect.Float32:
			value.SetFloat(float64(math.Float32frombits(uint32(number))))
		case t.Kind() == reflect.Float64:
			value.SetFloat(math.Float64frombits(number))
		case value.CanInt():
			value.SetInt(int64(number))
		default:
			value.SetUint(number)
		}
		values[index] = value
	}
	return values
}

// literals writes a case as Go expressions, which may use the packages `math` and `strings`.
func (r *runner) literals(one input) (texts []string) {
	for index, value := range r.values(one, 1) {
		data := string(one.Values[index])
		if long, ok := one.Long[index]; ok {
			data = string(long)
		}
		text := strconv.Quote(data)
		if nested := one.Nested; nested != nil && nested.Index == index {
			text = fmt.Sprintf("%q+strings.Repeat(%q, %d)", data[:nested.From], data[nested.From:], repetitions(len(data)-nested.From))
			text = strings.TrimPrefix(text, `""+`)
		}
		switch {
		case value.Kind() == reflect.Slice:
			text = "[]byte(" + text + ")"
		case value.Kind() == reflect.Bool:
			text = fmt.Sprint(value)
		case value.CanFloat() && !isOrdinary(value.Float()):
			text = fmt.Sprintf("%s(math.Float64frombits(%#x))", value.Type(), math.Float64bits(value.Float()))
		case value.Kind() != reflect.String:
			text = fmt.Sprintf("%s(%v)", value.Type(), value)
		}
		texts = append(texts, text)
	}
	return texts
}

// repetitions says how often a reproducer repeats a text of some length. Without the harness's counters a
// stack frame can be as small as 16 bytes, and Go lets a stack grow to 512 MiB.
func repetitions(length int) int {
	if length <= 3 {
		return 64000000
	}
	return 32000000
}

// isOrdinary reports whether a number can be written as a constant.
func isOrdinary(number float64) bool {
	return !math.IsNaN(number) && !math.IsInf(number, 0) && !(number == 0 && math.Signbit(number))
}

// encode is the inverse of `values` for one of a fuzz test's seeds.
func encode(seed interface{}) []byte {
	var number uint64
	switch value := reflect.ValueOf(seed); {
	case value.Kind() == reflect.String:
		return []byte(value.String())
	case value.Kind() == reflect.Slice:
		return value.Bytes()
	case value.Kind() == reflect.Bool && value.Bool():
		number = 1
	case value.Kind() == reflect.Float32:
		number = uint64(math.Float32bits(float32(value.Float())))
	case value.Kind() == reflect.Float64:
		number = math.Float64bits(value.Float())
	case value.CanInt():
		number = uint64(value.Int())
	case value.CanUint():
		number = value.Uint()
	}
	data := make([]byte, 8)
	binary.LittleEndian.PutUint64(data, number)
	return data
}

var corpusLine = regexp.MustCompile(`(?m)^([][\w.]+)\((.*)\)\r?$`)

// readCorpus reads the files that `go test` keeps inputs in. Each line is a conversion such as int(7).
func readCorpus(folder string) (inputs [][][]byte) {
	files, _ := os.ReadDir(folder)
	for _, file := range files {
		text, _ := os.ReadFile(filepath.Join(folder, file.Name()))
		var values [][]byte
		for _, line := range corpusLine.FindAllStringSubmatch(string(text), -1) {
			values = append(values, encode(corpusValue(line[1], line[2])))
		}
		if len(values) > 0 {
			inputs = append(inputs, values)
		}
	}
	return inputs
}

func corpusValue(typeName, text string) interface{} {
	if unquoted, err := strconv.Unquote(text); err == nil && text[0] == '\'' {
		return []rune(unquoted)[0]
	} else if err == nil {
		return unquoted
	}
	if number, err := strconv.ParseFloat(text, 64); err == nil && typeName == "float32" {
		return float32(number)
	} else if err == nil && typeName == "float64" {
		return number
	}
	if number, err := strconv.ParseInt(text, 0, 64); err == nil {
		return number
	} else if number, err := strconv.ParseUint(text, 0, 64); err == nil {
		return number
	}
	return text == "true"
}
