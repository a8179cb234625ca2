package yamlfile

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Decode reads the value into what into points to. A list is appended to a slice.
func (n Node) Decode(into any) error {
	switch target := into.(type) {
	case Decoder:
		return target.DecodeNode(n)
	case *json.RawMessage:
		value, err := n.JSON()
		*target = value
		return err
	case encoding.TextUnmarshaler:
		return n.parse(func(s string) error { return target.UnmarshalText([]byte(s)) })
	case *time.Duration:
		return n.parse(func(s string) (err error) { *target, err = ParseDuration(s); return err })
	}
	switch v := reflect.ValueOf(into).Elem(); v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return n.Decode(v.Interface())
	case reflect.Struct:
		return n.decodeStruct(v)
	case reflect.Map:
		return n.decodeMap(v)
	case reflect.Slice:
		return n.decodeSlice(v)
	default:
		return n.parse(func(s string) error { return setScalar(v, s) })
	}
}

func (n Node) parse(set func(string) error) error {
	s, err := n.Scalar()
	if err != nil {
		return err
	}
	if err := set(s); err != nil {
		return n.Errorf("%w", err)
	}
	return nil
}

// Field is a struct field that has a key.
type Field struct {
	Key string
	reflect.StructField
}

// Fields lists the keys of a struct type, in order.
func Fields(t reflect.Type) []Field {
	var fields []Field
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("yaml"), ","); key != "" && key != "-" {
			fields = append(fields, Field{key, f})
		}
	}
	return fields
}

func (n Node) decodeStruct(v reflect.Value) error {
	pairs, err := n.Pairs()
	if err != nil {
		return err
	}
	fields := Fields(v.Type())
	lines := map[int]int{}
	for _, pair := range pairs {
		key := fold(pair.Key)
		i := slices.IndexFunc(fields, func(f Field) bool {
			return key != "" && (key == fold(f.Key) || key == fold(f.Tag.Get("alias")))
		})
		if i < 0 {
			var known []string
			for _, f := range fields {
				known = append(known, f.Key)
			}
			return pair.at.Errorf("%w", Unknown("key", pair.Key, known))
		}
		if line, seen := lines[i]; seen {
			return duplicate(pair.at, line)
		}
		lines[i] = pair.at.yaml.Line
		pair.Value.key = fields[i].Key
		if err := pair.Value.Decode(v.FieldByIndex(fields[i].Index).Addr().Interface()); err != nil {
			return err
		}
	}
	return nil
}

func (n Node) decodeMap(v reflect.Value) error {
	pairs, err := n.Pairs()
	if err != nil {
		return err
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, pair := range pairs {
		value := reflect.New(v.Type().Elem())
		if err := pair.Value.Decode(value.Interface()); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(pair.Key).Convert(v.Type().Key()), value.Elem())
	}
	return nil
}

// decodeSlice leaves the slice nil for a key with no value, and not for [].
func (n Node) decodeSlice(v reflect.Value) error {
	if v.IsNil() && !n.isNull() {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	}
	for _, item := range n.Items() {
		value := reflect.New(v.Type().Elem())
		if err := item.Decode(value.Interface()); err != nil {
			return err
		}
		v.Set(reflect.Append(v, value.Elem()))
	}
	return nil
}

func setScalar(v reflect.Value, s string) error {
	switch {
	case v.Kind() == reflect.String:
		v.SetString(s)
	case v.Kind() == reflect.Bool:
		word := fold(s)
		v.SetBool(slices.Contains([]string{"true", "yes", "on", "1"}, word))
		if !v.Bool() && !slices.Contains([]string{"false", "no", "off", "0"}, word) {
			return fmt.Errorf("%s is neither true nor false", Quote(s))
		}
	case v.CanFloat():
		number, err := ParseNumber(s)
		v.SetFloat(number)
		return err
	case v.CanInt():
		whole, err := ParseWhole(s)
		if err == nil && v.OverflowInt(whole) {
			return fmt.Errorf("%s is too large", Quote(s))
		}
		v.SetInt(whole)
		return err
	default:
		return fmt.Errorf("cannot be read into a %s", v.Type())
	}
	return nil
}

// ParseNumber reads a finite number.
func ParseNumber(s string) (float64, error) {
	number, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, fmt.Errorf("%s is not a number; write it like 2000 or 0.5", Quote(s))
	}
	return number, nil
}

// ParseWhole reads a whole number, in decimal even with a leading zero.
func ParseWhole(s string) (int64, error) {
	if whole, err := strconv.ParseInt(strings.TrimSpace(s), 10, 64); err == nil {
		return whole, nil
	}
	number, err := ParseNumber(s)
	switch {
	case err != nil || number != math.Trunc(number):
		return 0, fmt.Errorf("%s is not a whole number; write it like 2000", Quote(s))
	case math.Abs(number) > 1<<53:
		return 0, fmt.Errorf("%s is too large", Quote(s))
	case strings.HasSuffix(strings.TrimSpace(s), ".000"):
		return 0, fmt.Errorf("%s could be read in two ways; write it without the point", Quote(s))
	}
	return int64(number), nil
}
