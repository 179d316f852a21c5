// ohx adds this file to a package whose functions it rewrites. A process has one fault, or none.
// The imports are renamed, since the package may declare any plain name.
package inside

import (
	ohxjson "encoding/json"
	ohxerrors "errors"
	ohxfmt "fmt"
	ohxos "os"
	ohxreflect "reflect"
	ohxregexp "regexp"
	ohxruntime "runtime"
	ohxsort "sort"
	ohxstrings "strings"
	ohxsync "sync"
	ohxtime "time"
	ohxunsafe "unsafe"
)

type ohxOrders struct {
	Log, Key, Label string
	Round, Nth      int
	IsRecording     bool
}

var (
	ohxRound   = ohxReadOrders()
	ohxTurn    ohxsync.Mutex
	ohxMatches int
)

func ohxReadOrders() (orders ohxOrders) {
	_ = ohxjson.Unmarshal([]byte(ohxos.Getenv("OHX_ROUND")), &orders)
	return orders
}

func ohxWrite(log string, row map[string]interface{}) {
	line, _ := ohxjson.Marshal(row)
	if file, err := ohxos.OpenFile(log, ohxos.O_APPEND|ohxos.O_CREATE|ohxos.O_WRONLY, 0600); err == nil {
		_, _ = file.Write(append(line, '\n'))
		_ = file.Close()
	}
}

// ohxWalk spells values, and lists what could go wrong with each part.
type ohxWalk struct {
	labels  []string
	plants  []func()
	isBrief bool // one fault for each part
	last    string
}

func (w *ohxWalk) add(path, what string, plant func()) {
	if len(w.labels) <= 5000 && !(w.isBrief && w.last == path) {
		w.labels, w.plants = append(w.labels, ohxfmt.Sprintf("%.200s", path+" "+what)), append(w.plants, plant)
	}
	w.last = path
}

var ohxWords = ohxregexp.MustCompile(`[\pL\d]+|[^\s\pL\d]+|\s+`)

func ohxOtherTexts(text string) (others []string) {
	all := []string{text + "7", "7" + text, text + " ", " " + text, "", ohxstrings.ToUpper(text), ohxstrings.ToLower(text)}
	for _, word := range ohxWords.FindAllStringIndex(text, 24) {
		all = append(all, text[:word[0]]+"77"+text[word[1]:])
	}
	seen := map[string]bool{text: true}
	for _, other := range all {
		if !seen[other] {
			seen[other], others = true, append(others, other)
		}
	}
	return others
}

func ohxCopy(value ohxreflect.Value) ohxreflect.Value {
	other := ohxreflect.New(value.Type()).Elem()
	other.Set(value)
	return other
}

// The private fields of a lock, a file or a test are no result.
func ohxIsOpen(kind ohxreflect.Type, field ohxreflect.StructField) bool {
	own := ohxstrings.Split(ohxreflect.TypeOf(ohxWalk{}).PkgPath(), "/")[0]
	from := ohxstrings.TrimSuffix(ohxstrings.Split(field.PkgPath, "/")[0], "_test")
	isText := field.Name == "buf" && (from == "bytes" || from == "strings")
	return kind.PkgPath() != "testing" && (from == "" || from == own || from == "errors" || from == "fmt" || isText)
}

// The value can be set. `keep` stores it where it came from, if it is a copy.
func (w *ohxWalk) walk(value ohxreflect.Value, path string, left int, keep func()) string {
	kind := value.Type()
	becomes := func(what string, other interface{}) {
		w.add(path, what, func() { value.Set(ohxreflect.ValueOf(other).Convert(kind)); keep() })
	}
	is := func(other interface{}) { becomes(ohxfmt.Sprintf("is %#v", other), other) }
	isNil := func() { w.add(path, "is nil", func() { value.Set(ohxreflect.Zero(kind)); keep() }) }
	if moment, isTime := value.Interface().(ohxtime.Time); isTime && value.Kind() == ohxreflect.Struct {
		for _, step := range []ohxtime.Duration{1, -1, ohxtime.Second, 25 * ohxtime.Hour, -25 * ohxtime.Hour} {
			becomes("is off by "+step.String(), moment.Add(step))
		}
		if age := ohxtime.Since(moment); -ohxtime.Minute < age && age < ohxtime.Minute {
			return "<now>"
		}
		return moment.String()
	}
	var parts []string
	switch k := value.Kind(); {
	case left == 0:
		return "<deep>"
	case k == ohxreflect.Bool:
		is(!value.Bool())
	case k >= ohxreflect.Int && k <= ohxreflect.Int64:
		for _, step := range []int64{1, -1, 100, -100, -2 * value.Int()} {
			if step != 0 {
				is(value.Int() + step)
			}
		}
	case k >= ohxreflect.Uint && k <= ohxreflect.Uint64:
		for _, step := range []int64{1, -1, 100} {
			is(int64(value.Uint()) + step)
		}
	case k == ohxreflect.Float32 || k == ohxreflect.Float64:
		for _, step := range []float64{1, -1, 100, 0.1, -0.1, 0.01, -0.01, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12, -2 * value.Float()} {
			is(value.Float() + step)
		}
	case k == ohxreflect.String || k == ohxreflect.Slice && kind.Elem() == ohxreflect.TypeOf(byte(0)):
		text := value.Convert(ohxreflect.TypeOf("")).String()
		for _, other := range ohxOtherTexts(text) {
			is(other)
		}
		return ohxfmt.Sprintf("%q", text)
	case k == ohxreflect.Slice || k == ohxreflect.Array:
		size := value.Len()
		if k == ohxreflect.Slice {
			extra := ohxreflect.Zero(kind.Elem())
			if size > 0 {
				extra = value.Index(size - 1)
			}
			becomes("has an item more", ohxreflect.Append(value.Slice3(0, size, size), extra).Interface())
			if size > 0 {
				becomes("lacks its last item", value.Slice(0, size-1).Interface())
			}
			if size > 1 {
				w.add(path, "has another order", func() { ohxreflect.Swapper(value.Interface())(0, size-1) })
			}
		}
		for at := 0; at < size; at++ {
			parts = append(parts, w.walk(value.Index(at), ohxfmt.Sprintf("%s[%d]", path, at), left-1, keep))
		}
		return "[" + ohxstrings.Join(parts, ", ") + "]"
	case k == ohxreflect.Map:
		if !value.IsNil() {
			w.add(path, "has an item more", func() { value.SetMapIndex(ohxreflect.Zero(kind.Key()), ohxreflect.Zero(kind.Elem())) })
		}
		for _, each := range value.MapKeys() {
			key, item := each, ohxCopy(value.MapIndex(each))
			name := new(ohxWalk).walk(ohxCopy(key), "", 2, nil)
			w.add(path+"["+name+"]", "is missing", func() { value.SetMapIndex(key, ohxreflect.Value{}) })
			w.last = ""
			parts = append(parts, name+": "+w.walk(item, path+"["+name+"]", left-1, func() { value.SetMapIndex(key, item) }))
		}
		ohxsort.Strings(parts)
		return "{" + ohxstrings.Join(parts, ", ") + "}"
	case k == ohxreflect.Struct:
		for at := 0; at < kind.NumField(); at++ {
			if field := kind.Field(at); ohxIsOpen(kind, field) {
				part := ohxreflect.NewAt(field.Type, ohxunsafe.Pointer(value.Field(at).UnsafeAddr())).Elem()
				parts = append(parts, w.walk(part, path+"."+field.Name, left-1, keep))
			}
		}
		return "{" + ohxstrings.Join(parts, ", ") + "}"
	case k == ohxreflect.Ptr || k == ohxreflect.Interface:
		if kind == ohxreflect.TypeOf((*error)(nil)).Elem() {
			becomes("is another error", ohxerrors.New("a planted fault"))
			if err, _ := value.Interface().(error); err != nil {
				w.add(path, "is another error with the same text", func() { value.Set(ohxreflect.ValueOf(ohxerrors.New(err.Error()))); keep() })
			}
		}
		if value.IsNil() {
			if k == ohxreflect.Ptr {
				becomes("is not nil", ohxreflect.New(kind.Elem()).Interface())
			}
			return "nil"
		}
		if !w.isBrief {
			isNil()
		}
		if k == ohxreflect.Ptr {
			return w.walk(value.Elem(), path, left-1, func() {})
		}
		inner := ohxCopy(value.Elem())
		if inner.Kind() == ohxreflect.Ptr && !inner.IsNil() {
			return w.walk(inner.Elem(), path, left-1, func() {})
		}
		return w.walk(inner, path, left-1, func() { value.Set(inner); keep() })
	default:
		return "<" + k.String() + ">"
	}
	return ohxfmt.Sprintf("%#v", value.Interface())
}

const ohxDeepest = 8

type ohxCall struct {
	id             string
	inputs, before []string
	given, results []interface{}
}

// Only a call that a test makes itself is of interest. Inputs and results come as pointers.
func ohxEnter(id string, inputs []string, given []interface{}, results ...interface{}) *ohxCall {
	if ohxRound.Key == "" && !ohxRound.IsRecording {
		return nil
	}
	if _, file, _, _ := ohxruntime.Caller(2); !ohxstrings.HasSuffix(file, "_test.go") {
		return nil
	}
	call := &ohxCall{id: id, inputs: inputs, given: given, results: results}
	for at, each := range given {
		// The function may assign to its parameter, which the test does not see.
		given[at] = ohxCopy(ohxreflect.ValueOf(each).Elem()).Addr().Interface()
		call.before = append(call.before, new(ohxWalk).pointee(given[at], ""))
	}
	return call
}

func (w *ohxWalk) pointee(pointer interface{}, path string) string {
	return w.walk(ohxreflect.ValueOf(pointer).Elem(), path, ohxDeepest, func() {})
}

func (call *ohxCall) leave() {
	if call == nil {
		return
	}
	panicked, w, coarse := recover(), &ohxWalk{}, 0
	ohxTurn.Lock()
	defer ohxTurn.Unlock()
	var outcome []string
	if panicked != nil {
		w.add("it", "does not panic", func() { panicked = nil })
		outcome = append(outcome, "panics "+w.pointee(&panicked, "the panic"))
	} else {
		coarse = 1
		w.add("it", "panics", func() { panicked = "a planted fault" })
		for at, each := range call.results {
			outcome = append(outcome, w.pointee(each, ohxfmt.Sprintf("result %d", at+1)))
		}
	}
	for at, each := range call.given {
		now := new(ohxWalk).pointee(each, "")
		if w.isBrief = now == call.before[at]; !w.isBrief {
			outcome = append(outcome, now)
		}
		switch ohxreflect.TypeOf(each).Elem().Kind() {
		case ohxreflect.Ptr, ohxreflect.Map, ohxreflect.Slice, ohxreflect.Interface:
			w.pointee(each, "afterwards "+call.inputs[at])
		}
	}
	input, gave := ohxstrings.Join(call.before, ", "), ohxstrings.Join(outcome, "; ")
	if ohxRound.IsRecording {
		row := map[string]interface{}{"function": call.id, "input": input, "outcome": gave, "coarse": coarse, "faults": w.labels}
		ohxWrite(ohxRound.Log, map[string]interface{}{"call": row})
	} else if ohxRound.Key == call.id+"\n"+input+"\n"+gave {
		ohxMatches++
		for at, label := range w.labels {
			if label == ohxRound.Label && (ohxRound.Nth == 0 || ohxRound.Nth == ohxMatches) {
				ohxWrite(ohxRound.Log, map[string]interface{}{"planted": ohxRound.Round})
				w.plants[at]()
				break
			}
		}
	}
	if panicked != nil {
		panic(panicked)
	}
}
