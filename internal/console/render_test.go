package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gridfield/client"
)

func TestOnlyAnUnansweredFormMayYetBeDone(t *testing.T) {
	for err, want := range map[error]bool{client.ErrNoServer: true, fs.ErrPermission: false} {
		answer := httptest.NewRecorder()
		fail := action(func(*http.Request) (outcome, error) { return outcome{}, err })
		fail.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/submit", nil))
		if text := answer.Body.String(); strings.Contains(text, "may yet be done") != want {
			t.Errorf("%v: the answer is %q", err, text)
		}
	}
}
