package daemondir

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/pelletier/go-toml/v2"
	"github.com/xrash/smetrics"

	"gridfield/internal/names"
	"gridfield/internal/session"
)

// SettingsFile is the name of the file that holds a daemon's Settings.
const SettingsFile = "gfd.toml"

const maxSettingsSize = 64 << 10

// Settings reads the settings. A directory need not have any.
func (d Dir) Settings() (Settings, error) {
	text, err := readAtMost(d.Join(SettingsFile), maxSettingsSize)
	if errors.Is(err, fs.ErrNotExist) {
		return Settings{}, nil
	} else if err != nil {
		return Settings{}, err
	}
	settings, line, err := parseSettings(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if err != nil {
		err = fmt.Errorf("%s:%d: %w", names.Quote(d.Join(SettingsFile)), line, err)
	}
	return settings, err
}

func parseSettings(text []byte) (settings Settings, line int, err error) {
	err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&settings)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ = unknown.Errors[0].Position()
		key := strings.Join(unknown.Errors[0].Key(), ".")
		return settings, line, fmt.Errorf("there is no key %s; the nearest is %s", names.Quote(key), nearestKey(key))
	} else if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ = malformed.Position()
		return settings, line, explainLine(text, line, malformed)
	} else if err == nil {
		err = settings.Check()
	}
	if bad, ok := errors.AsType[*BadSetting](err); ok {
		line = slices.IndexFunc(bytes.Split(text, []byte("\n")), func(l []byte) bool { return keyOf(l) == bad.Key })
	}
	return settings, max(line, 0) + 1, err
}

func keyOf(line []byte) string {
	return strings.ToLower(string(bytes.Trim(regexp.MustCompile(`^[^=]*`).Find(line), " \t'\"")))
}

// explainLine shows how the line's key is written, where the library would speak of Go's types.
func explainLine(text []byte, line int, err error) error {
	cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), " into struct field")
	lines := bytes.Split(text, []byte("\n"))
	for _, field := range settingFields() {
		if key := field.Tag.Get("toml"); line > 0 && line <= len(lines) && keyOf(lines[line-1]) == key {
			return fmt.Errorf("%s; write it as in: %s = %s", cause, key, field.Tag.Get("example"))
		}
	}
	return errors.New(cause)
}

func settingFields() []reflect.StructField { return reflect.VisibleFields(reflect.TypeFor[Settings]()) }

func nearestKey(key string) string {
	distance := func(field reflect.StructField) int {
		return smetrics.WagnerFischer(strings.ToLower(key), field.Tag.Get("toml"), 1, 1, 2)
	}
	return slices.MinFunc(settingFields(), func(a, b reflect.StructField) int { return cmp.Compare(distance(a), distance(b)) }).Tag.Get("toml")
}

// SetSettings replaces the settings. It writes every key that a daemon of the role has, those that are not set as comments.
func (d Dir) SetSettings(role session.Role, settings Settings) error {
	text := []byte("# The settings of this Gridfield daemon. Restart it after a change.\n")
	for _, field := range settingFields() {
		key, value := field.Tag.Get("toml"), reflect.ValueOf(settings).FieldByIndex(field.Index)
		if only := session.Role(field.Tag.Get("role")); only != "" && only != role {
			continue
		}
		line := fmt.Appendf(nil, "#%s = %s\n", key, strings.Replace(field.Tag.Get("example"), "PORT", strconv.Itoa(DefaultPort(role)), 1))
		if !value.IsZero() {
			var err error
			if line, err = toml.Marshal(map[string]any{key: value.Interface()}); err != nil {
				return err
			}
		}
		text = fmt.Appendf(text, "\n# %s\n%s", field.Tag.Get("help"), line)
	}
	return renameio.WriteFile(d.Join(SettingsFile), text, 0o644, renameio.WithTempDir(string(d)))
}
