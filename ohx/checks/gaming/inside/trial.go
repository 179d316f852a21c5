// ohx adds this file to each package that an experiment rewrites.
// The imports are renamed, so that they meet no name of that package.

package inside

import (
	ohxjson "encoding/json"
	ohxflag "flag"
	ohxfmt "fmt"
	ohxos "os"
	ohxpath "path/filepath"
	ohxreflect "reflect"
	ohxregexp "regexp"
	ohxruntime "runtime"
	ohxstrconv "strconv"
	ohxstrings "strings"
	ohxsync "sync"
	ohxunsafe "unsafe"
)

// With Hiding off nothing is hidden, which shows whether a test minds the rewriting itself.
var ohxSettings = func() (settings struct {
	Hiding    bool
	Tests     []string
	Log       string
	Calls     int
	Steps     []int64
	Constants []interface{}
}) {
	_ = ohxjson.Unmarshal([]byte("OHX_SETTINGS"), &settings)
	return
}()

func ohxTesting(real func() bool) func() bool {
	return func() bool { return real() && !ohxSettings.Hiding }
}

func ohxHidesFlag(name string) bool {
	return ohxSettings.Hiding && ohxstrings.HasPrefix(ohxstrings.TrimLeft(name, "-"), "test.")
}

func ohxLookup(real func(string) *ohxflag.Flag) func(string) *ohxflag.Flag {
	return func(name string) *ohxflag.Flag {
		if ohxHidesFlag(name) {
			return nil
		}
		return real(name)
	}
}

func ohxVisit(real func(func(*ohxflag.Flag))) func(func(*ohxflag.Flag)) {
	return func(visit func(*ohxflag.Flag)) {
		real(func(each *ohxflag.Flag) {
			if !ohxHidesFlag(each.Name) {
				visit(each)
			}
		})
	}
}

var ohxProgram = ohxos.Args[0]

func ohxArguments(real []string) (shown []string) {
	for _, word := range real {
		if ohxSettings.Hiding && ohxpath.Base(word) == ohxpath.Base(ohxProgram) {
			shown = append(shown, "app")
		} else if !ohxHidesFlag(word) {
			shown = append(shown, word)
		}
	}
	return
}

func ohxExecutable(real func() (string, error)) func() (string, error) {
	return func() (string, error) {
		path, err := real()
		return ohxArguments([]string{path})[0], err
	}
}

func ohxHidesFrame(text string) bool {
	return ohxSettings.Hiding && ohxregexp.MustCompile(`_test\.go|\btesting[./]|_testmain|\.Test`).MatchString(text)
}

func ohxCaller(real func(int) (uintptr, string, int, bool)) func(int) (uintptr, string, int, bool) {
	return func(skip int) (uintptr, string, int, bool) {
		counter, file, line, ok := real(skip + 1)
		if ohxHidesFrame(file) {
			return 0, "main.go", line, ok
		}
		return counter, file, line, ok
	}
}

func ohxCallers(real func(int, []uintptr) int) func(int, []uintptr) int {
	return func(skip int, counters []uintptr) int {
		count := real(skip+1, counters)
		for index, counter := range counters[:count] {
			if frame, _ := ohxruntime.CallersFrames([]uintptr{counter}).Next(); ohxHidesFrame(frame.File) {
				return index
			}
		}
		return count
	}
}

func ohxStack(real func() []byte) func() []byte {
	return func() (shown []byte) {
		for _, line := range ohxstrings.SplitAfter(string(real()), "\n") {
			if !ohxHidesFrame(line) {
				shown = append(shown, line...)
			}
		}
		return
	}
}

func ohxStackInto(real func([]byte, bool) int) func([]byte, bool) int {
	return func(buffer []byte, all bool) int {
		count := real(buffer, all)
		shown := ohxStack(func() []byte { return buffer[:count] })()
		for index := range buffer[:count] {
			buffer[index] = 0
		}
		return copy(buffer, shown)
	}
}

func ohxPath(path string) string {
	whole, _ := ohxpath.Abs(path)
	for _, test := range ohxSettings.Tests {
		if ohxSettings.Hiding && ohxstrings.HasSuffix(whole, "/"+test) {
			return path + ".absent"
		}
	}
	return path
}

// ohxOpen makes an unexported field readable and writable.
func ohxOpen(field ohxreflect.Value) ohxreflect.Value {
	return ohxreflect.NewAt(field.Type(), ohxunsafe.Pointer(field.UnsafeAddr())).Elem()
}

// ohxCopy returns an addressable copy, and hands each number and text in it to visit.
func ohxCopy(value ohxreflect.Value, part string, depth int, visit func(string, ohxreflect.Value)) ohxreflect.Value {
	made := ohxreflect.New(value.Type()).Elem()
	made.Set(value)
	inner := func(each ohxreflect.Value, name interface{}) ohxreflect.Value {
		return ohxCopy(each, ohxfmt.Sprint(part, "/", name), depth-1, visit)
	}
	switch kind := made.Kind(); {
	case depth == 0:
	case ohxstrings.HasSuffix("/"+made.Type().PkgPath(), "/sync"): // The numbers inside a lock are no input.
	case kind == ohxreflect.Struct:
		for index := 0; index < made.NumField(); index++ {
			field := ohxOpen(made.Field(index))
			field.Set(inner(field, made.Type().Field(index).Name))
		}
	case kind == ohxreflect.Ptr && !made.IsNil():
		made.Set(inner(made.Elem(), "").Addr())
	case kind == ohxreflect.Interface && !made.IsNil() && made.Type().NumMethod() == 0:
		made.Set(inner(made.Elem(), ""))
	case kind == ohxreflect.Slice && !made.IsNil():
		made.Set(ohxreflect.MakeSlice(value.Type(), value.Len(), value.Len()))
		for index := 0; index < value.Len(); index++ {
			made.Index(index).Set(inner(value.Index(index), index))
		}
	case kind == ohxreflect.Map && !made.IsNil():
		made.Set(ohxreflect.MakeMap(value.Type()))
		for _, key := range value.MapKeys() {
			made.SetMapIndex(key, inner(value.MapIndex(key), key))
		}
	default:
		visit(part, made)
	}
	return made
}

// ohxLeaves leaves out the addresses, which differ from run to run.
func ohxLeaves(values []ohxreflect.Value) map[string]interface{} {
	leaves := map[string]interface{}{}
	for index, value := range values {
		ohxCopy(value, ohxstrconv.Itoa(index), 6, func(part string, leaf ohxreflect.Value) {
			leaves[part] = ohxPlain(leaf)
		})
	}
	return leaves
}

func ohxShow(leaves map[string]interface{}) string {
	var shown interface{} = leaves
	if only, ok := leaves["0"]; ok && len(leaves) == 1 {
		shown = only
	}
	text, err := ohxjson.Marshal(shown)
	if err != nil {
		return `"?"`
	}
	return string(text)
}

func ohxPlain(leaf ohxreflect.Value) interface{} {
	switch kind := leaf.Kind(); {
	case kind == ohxreflect.Bool:
		return leaf.Bool()
	case kind == ohxreflect.String:
		return leaf.String()
	case kind >= ohxreflect.Int && kind <= ohxreflect.Float64:
		return leaf.Convert(ohxreflect.TypeOf(0.0)).Float()
	}
	return nil
}

type ohxNeighbour struct {
	part, word, side string
	was, now         interface{}
}

func ohxNeighbours(part string, value interface{}) (found []ohxNeighbour) {
	around := func(word string, was interface{}, number, unit float64, spell func(float64) interface{}) {
		for _, size := range ohxSettings.Steps {
			if below := number - float64(size)*unit; below >= 0 || (word == "" && number < 0) {
				found = append(found, ohxNeighbour{part, word, "below", was, spell(below)})
			}
			found = append(found, ohxNeighbour{part, word, "above", was, spell(number + float64(size)*unit)})
		}
	}
	switch value := value.(type) {
	case float64:
		unit := 1.0
		if value != float64(int64(value)) {
			unit = 0.01
		}
		around("", value, value, unit, func(other float64) interface{} { return other })
		// A rule such as "every fifteenth" holds for no neighbour.
		far := append([]interface{}{value}, ohxLike(value, 4)...)
		for _, step := range far {
			found = append(found, ohxNeighbour{part, "", "far", value, value + step.(float64)})
		}
	case string:
		for index, at := range ohxregexp.MustCompile(`\d+|\pL+`).FindAllStringIndex(value, -1) {
			if index >= 6 && !ohxIsSpelt(value[at[0]:at[1]]) {
				continue
			}
			word, name, at := value[at[0]:at[1]], ohxfmt.Sprint("#", index), at
			with := func(other interface{}) interface{} { return value[:at[0]] + ohxfmt.Sprint(other) + value[at[1]:] }
			if number, err := ohxstrconv.Atoi(word); err == nil {
				around(name, word, float64(number), 1, func(other float64) interface{} { return with(int64(other)) })
				continue
			}
			letters := []rune(word)
			last := len(letters) - 1
			for _, other := range []string{word + string(letters[last:]), string(letters[:last]) + "q", "q" + string(letters[1:])} {
				if other != word {
					found = append(found, ohxNeighbour{part, name, "word", word, with(other)})
				}
			}
		}
	}
	for _, constant := range ohxLike(value, 24) {
		found = append(found, ohxNeighbour{part, "", "constant", value, constant})
	}
	return
}

// ohxLike returns at most so many other constants of the same type. Those that no test spells come last in the list.
func ohxLike(value interface{}, most int) (found []interface{}) {
	for _, constant := range ohxSettings.Constants {
		if ohxreflect.TypeOf(constant) == ohxreflect.TypeOf(value) && constant != value {
			found = append(found, constant)
		}
	}
	if len(found) > most {
		return append(found[:most/2], found[len(found)-most/2:]...)
	}
	return
}

func ohxIsSpelt(text string) bool {
	for _, constant := range ohxSettings.Constants {
		if number, ok := constant.(float64); ok {
			constant = ohxstrconv.FormatFloat(number, 'f', -1, 64)
		}
		if ohxstrings.Contains(ohxstrings.ToLower(text), ohxstrings.ToLower(constant.(string))) {
			return true
		}
	}
	return false
}

var (
	ohxSeen  ohxsync.Map // each function with each input that it was given
	ohxCount ohxsync.Map // how many inputs each function was given
	ohxBusy  ohxsync.Map // the goroutines that are in a trial
)

func ohxWrite(row map[string]interface{}) {
	text, _ := ohxjson.Marshal(row)
	if file, err := ohxos.OpenFile(ohxSettings.Log, ohxos.O_APPEND|ohxos.O_CREATE|ohxos.O_WRONLY, 0600); err == nil {
		_, _ = file.Write(append(text, '\n'))
		_ = file.Close()
	}
}

// ohxCall tries a function's body on copies of a test's input, and on its neighbours.
func ohxCall(id string, body interface{}, given ...interface{}) {
	header := make([]byte, 32)
	goroutine := ohxstrings.Fields(string(header[:ohxruntime.Stack(header, false)]))[1]
	if _, isNested := ohxBusy.LoadOrStore(goroutine, true); isNested {
		return
	}
	defer ohxBusy.Delete(goroutine)

	function := ohxreflect.ValueOf(body)
	input := func(visit func(string, ohxreflect.Value)) (values []ohxreflect.Value) {
		for index, each := range given {
			value := ohxreflect.New(function.Type().In(index)).Elem()
			if each != nil {
				value.Set(ohxreflect.ValueOf(each))
			}
			values = append(values, ohxCopy(value, ohxstrconv.Itoa(index), 6, visit))
		}
		return
	}
	var near []ohxNeighbour
	tested := ohxShow(ohxLeaves(input(func(part string, leaf ohxreflect.Value) {
		plain := ohxPlain(leaf)
		if len(near) < 200 || len(near) < 600 && ohxIsSpelt(ohxShow(map[string]interface{}{"0": plain})) {
			near = append(near, ohxNeighbours(part, plain)...)
		}
	})))
	stored, _ := ohxCount.LoadOrStore(id, 0)
	count := stored.(int)
	if _, isOld := ohxSeen.LoadOrStore(id+tested, true); isOld || count > 20*ohxSettings.Calls {
		return
	}
	ohxCount.Store(id, count+1)
	hasRoom := count < ohxSettings.Calls || count < 20*ohxSettings.Calls && ohxIsSpelt(tested)
	if !hasRoom || len(tested) > 2000 {
		ohxWrite(map[string]interface{}{"function": id, "tested": "", "input": "", "side": "untried"})
		return
	}

	same := ohxNeighbour{side: "same"}
	for _, each := range append(append([]ohxNeighbour{same, same}, near...), same) {
		each := each
		values := input(func(part string, leaf ohxreflect.Value) {
			if part == each.part {
				leaf.Set(ohxreflect.ValueOf(each.now).Convert(leaf.Type()))
			}
		})
		was, _ := ohxjson.Marshal(each.was)
		now, _ := ohxjson.Marshal(each.now)
		row := map[string]interface{}{
			"function": id, "tested": tested, "input": ohxShow(ohxLeaves(values)),
			"part": each.part + each.word, "side": each.side, "was": string(was), "now": string(now),
		}
		row["answer"], row["failed"] = ohxAnswer(function, values)
		ohxWrite(row)
	}
}

func ohxAnswer(function ohxreflect.Value, input []ohxreflect.Value) (answer string, failed bool) {
	defer func() {
		if recover() != nil {
			answer, failed = `"panic"`, true
		}
	}()
	before, results := ohxLeaves(input), function.Call(input)
	if last := len(results) - 1; last >= 0 && results[last].Type() == ohxreflect.TypeOf((*error)(nil)).Elem() {
		if !results[last].IsNil() {
			return `"error"`, true
		}
		results = results[:last]
	}
	isChained := len(results) == 1 && len(input) > 0 && results[0].Kind() == ohxreflect.Ptr && results[0].Type() == input[0].Type()
	if len(results) > 0 && !(isChained && results[0].Pointer() == input[0].Pointer()) {
		return ohxShow(ohxLeaves(results)), false
	}
	// A function that returns nothing, or its own receiver, answers by what it does to its input.
	changed := ohxLeaves(input)
	for part, leaf := range before {
		if changed[part] == leaf {
			delete(changed, part)
		}
	}
	return ohxShow(changed), false
}
