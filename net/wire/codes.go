package wire

import (
	"reflect"
	"sync"
)

// EachCode calls use for every error code in a reply of kmsg, or in a part of one, also where it is 0.
// It skips no field for being absent from the reply's version.
func EachCode[Pointer any](reply Pointer, use func(code int16)) {
	v := reflect.ValueOf(reply).Elem()
	places, ok := placesByType.Load(v.Type())
	if !ok {
		places, _ = placesByType.LoadOrStore(v.Type(), findCodes(v.Type()))
	}
	places.(codePlaces).each(v, use)
}

// placesByType remembers findCodes, whose result depends on the type alone.
var placesByType sync.Map

// codePlaces says where a struct has error codes.
type codePlaces struct {
	own   int // the index of its field ErrorCode, or -1
	lists []codeList
}

// codeList is a field with a slice of structs that have codes.
type codeList struct {
	field int
	codePlaces
}

func findCodes(t reflect.Type) codePlaces {
	p := codePlaces{own: -1}
	for i := range t.NumField() {
		switch f := t.Field(i); {
		case f.Name == "ErrorCode":
			p.own = i
		case f.Type.Kind() == reflect.Slice && f.Type.Elem().Kind() == reflect.Struct:
			if inner := findCodes(f.Type.Elem()); inner.own >= 0 || inner.lists != nil {
				p.lists = append(p.lists, codeList{i, inner})
			}
		}
	}
	return p
}

func (p codePlaces) each(v reflect.Value, use func(int16)) {
	if p.own >= 0 {
		use(int16(v.Field(p.own).Int()))
	}
	for _, l := range p.lists {
		list := v.Field(l.field)
		for i := range list.Len() {
			l.each(list.Index(i), use)
		}
	}
}
