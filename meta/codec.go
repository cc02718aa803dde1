package meta

import (
	"fmt"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"gridfield/internal/wire"
)

// maxNesting is for messages within messages.
const maxNesting = 16

// boundedCodec decodes calls in bounded memory. It drops the fields that it does not know, which would be stored unchecked.
type boundedCodec struct{ encoding.CodecV2 }

func newCodec() boundedCodec { return boundedCodec{encoding.GetCodecV2(protocodec.Name)} }

func (boundedCodec) Unmarshal(data mem.BufferSlice, into any) error {
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	message, encoded := into.(proto.Message), buffer.ReadOnlyData()
	// An item takes at least two bytes.
	if len(encoded) > 2*wire.MaxCallItems && countItems(encoded, message.ProtoReflect().Descriptor(), maxNesting) > wire.MaxCallItems {
		return fmt.Errorf("the lists in a call can have at most %d items in all", wire.MaxCallItems)
	}
	return proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: maxNesting}.Unmarshal(encoded, message)
}

// countItems counts the messages within one, and the texts in its lists. What is malformed is left for the decoder to refuse.
func countItems(encoded []byte, message protoreflect.MessageDescriptor, depth int) (items int) {
	for depth > 0 && items <= wire.MaxCallItems {
		number, kind, size := protowire.ConsumeField(encoded)
		if size < 0 {
			break
		}
		if field := message.Fields().ByNumber(number); field != nil && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(encoded)
			if value, _ := protowire.ConsumeBytes(encoded[tag:]); field.Message() != nil {
				items += 1 + countItems(value, field.Message(), depth-1)
			} else if field.IsList() {
				items++
			}
		}
		encoded = encoded[size:]
	}
	return items
}
