package snapshot

import "slices"

// This file parses the subset of Java object serialization that Flink's data classes use.

const (
	javaMagic       = 0xACED
	javaFirstHandle = 0x7E0000

	javaTagNull      = 0x70
	javaTagReference = 0x71
	javaTagClass     = 0x72
	javaTagObject    = 0x73
	javaTagString    = 0x74
	javaTagEndBlock  = 0x78
	javaTagEnum      = 0x7E

	// maxJavaSize is many times the size of any object that drey reads.
	maxJavaSize = 16 << 10
)

// javaObject maps field names to nil, an int64, a string (also for an enum) or a javaObject.
type javaObject map[string]any

// getField returns the zero value if the field is absent or has another type.
func (o javaObject) getField[T any](field string) T {
	value, _ := o[field].(T)
	return value
}

type javaField struct {
	kind int
	name string
}

// javaClass lists a class's fields in stream order, those of its superclasses first.
type javaClass []javaField

type javaReader struct {
	*decoder
	handles []any
}

// readJavaObject reads the object that fills the rest of a file. It returns nil for Java's null.
func readJavaObject(d *decoder) javaObject {
	if d.readUint16() != javaMagic || d.remainingBytes() > maxJavaSize {
		d.failf("the file is corrupt: a small Java object was expected here")
	}
	d.skipBytes(2) // stream version
	object, _ := (&javaReader{decoder: d}).readValue().(javaObject)
	return object
}

func (r *javaReader) readValue() (value any) {
	r.readNested(func() {
		switch tag := r.readUint8(); tag {
		case javaTagNull:
		case javaTagReference:
			value = r.readReference()
		case javaTagString:
			value = r.readWithHandle(func() any { return r.readUTF() })
		case javaTagClass:
			value = r.readWithHandle(r.readClass)
		case javaTagObject:
			class, _ := r.readValue().(javaClass)
			value = r.readWithHandle(func() any { return r.readFields(class) })
		case javaTagEnum:
			r.readValue() // its class
			value = r.readWithHandle(r.readValue)
		default:
			r.failUnsupported("Java serialization tag", tag)
		}
	})
	return value
}

// readWithHandle allocates a value's handle before reading it, because nested values take the following handles.
func (r *javaReader) readWithHandle(read func() any) any {
	handle := len(r.handles)
	r.handles = append(r.handles, nil)
	value := read()
	r.handles[handle] = value
	return value
}

func (r *javaReader) readReference() any {
	handle := r.readInt32() - javaFirstHandle
	if handle < 0 || handle >= len(r.handles) {
		r.failf("the file is corrupt: the Java object handle %d is not defined", handle)
		return nil
	}
	return r.handles[handle]
}

func (r *javaReader) readClass() any {
	r.skipUTF()    // name
	r.skipBytes(9) // serialVersionUID, flags
	var own javaClass
	r.readItems(int64(r.readUint16()), func() {
		field := javaField{kind: r.readUint8(), name: r.readUTF()}
		if field.kind == 'L' {
			r.readValue() // the name of its type
		}
		own = append(own, field)
	})
	if tag := r.readUint8(); tag != javaTagEndBlock {
		r.failUnsupported("Java class annotation", tag)
	}
	inherited, _ := r.readValue().(javaClass)
	return slices.Concat(inherited, own)
}

func (r *javaReader) readFields(class javaClass) javaObject {
	object := javaObject{}
	for _, field := range class {
		if r.err != nil {
			break
		}
		switch field.kind {
		case 'Z':
			object[field.name] = int64(r.readUint8())
		case 'I':
			object[field.name] = int64(r.readInt32())
		case 'J':
			object[field.name] = r.readInt64()
		case 'L':
			object[field.name] = r.readValue()
		default:
			r.failUnsupported("Java field type", field.kind)
		}
	}
	return object
}
