package record

// fixedScanner finds records of one size. With size 0, the whole stream is one record.
type fixedScanner struct {
	size int64
}

func (s fixedScanner) scan(at *position, _ []byte, n int, limit int64) (int, error) {
	if n == 0 {
		return 0, nil
	}
	started := int64(1)
	if s.size > 0 {
		started += (at.offset + int64(n) - 1) / s.size
	}
	at.records = min(started, limit)
	if started > limit {
		return int(limit*s.size - at.offset), nil
	}
	return n, nil
}

func (s fixedScanner) end(at position) error {
	if s.size == 0 || at.offset%s.size == 0 {
		return nil
	}
	part := at.offset % s.size
	return faultf("it ends with a partial record at offset %d, which has %d of %d bytes", at.offset-part, part, s.size)
}

func (s fixedScanner) clone() scanner { return s }
