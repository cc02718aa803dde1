package record

const (
	usualSeparators = ",;\t|"
	// sampleRows is how many rows after the header may serve as evidence.
	sampleRows = 30
)

// separatorsOf returns the separators that a csv may have: at least one. They are those of its
// last header row that is not blank or, if that has none, of the first row after it that has any.
func separatorsOf(format Format, head []byte, header int) string {
	if format.kind != csv || format.separator != 0 {
		return string(rune(format.separator))
	}
	found, index := "", 0
	for r := range rowsOf(head, usualSeparators) {
		if named := r.excelSeparator(); index == 0 && named != "" {
			return named
		}
		if index >= header && found != "" || index-sampleRows > header {
			break
		}
		if !r.blank() {
			found = r.separators
		}
		index++
	}
	if found == "" {
		return ","
	}
	return found
}

// recordsIn returns how many of the first rows are records, and whether head holds all those rows.
func recordsIn(head []byte, separators string, rows int) (records int, complete bool) {
	for r := range rowsOf(head, separators) {
		if !r.blank() {
			records++
		}
		if rows--; rows == 0 {
			return records, !r.partial
		}
	}
	return records, false
}
