// Package backup is the format of a backup of the metadata: a line with the version, a header, the state's records,
// and the SHA-256 of all that.
package backup

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/minio/sha256-simd"
	"google.golang.org/protobuf/encoding/protodelim"

	"gridfield/internal/wire"
)

const (
	firstLine = "gridfield backup %d\n"
	version   = 1
)

// Write writes a backup whose records save supplies.
func Write(w io.Writer, header *wire.BackupHeader, save func(io.Writer) error) error {
	sum := sha256.New()
	summed := io.MultiWriter(w, sum)
	_, err := fmt.Fprintf(summed, firstLine, version)
	if err == nil {
		_, err = protodelim.MarshalTo(summed, header)
	}
	if err == nil {
		err = save(summed)
	}
	if err == nil {
		_, err = w.Write(sum.Sum(nil))
	}
	return err
}

// Read checks the whole of a file, and then returns its header and its records.
func Read(file *os.File) (*wire.BackupHeader, io.Reader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, nil, err
	}
	size := max(0, info.Size()-sha256.Size)
	var found int
	if _, err := fmt.Fscanf(io.NewSectionReader(file, 0, 64), firstLine, &found); err != nil {
		return nil, nil, wire.Faultf(wire.Fault_INVALID, "it is not a Gridfield backup")
	} else if found != version {
		return nil, nil, wire.Faultf(wire.Fault_INVALID, "the backup has version %d, and this program reads version %d", found, version)
	}
	sum, stored := sha256.New(), make([]byte, sha256.Size)
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, size)); err != nil {
		return nil, nil, err
	} else if _, err := file.ReadAt(stored, size); err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	} else if !bytes.Equal(sum.Sum(nil), stored) {
		return nil, nil, wire.Faultf(wire.Fault_CORRUPT, "the backup is cut short or damaged: its checksum does not match")
	}
	header, body := &wire.BackupHeader{}, bufio.NewReader(io.NewSectionReader(file, 0, size))
	if _, err = body.ReadString('\n'); err == nil {
		err = protodelim.UnmarshalFrom(body, header)
	}
	if err == nil && len(header.Members) == 0 {
		err = wire.Faultf(wire.Fault_INVALID, "the backup names no metadata server")
	}
	return header, body, err
}
