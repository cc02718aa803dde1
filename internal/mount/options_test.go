package mount

import (
	"testing"
	"time"
)

func TestOptionsAsUsersPassThem(t *testing.T) {
	got, want := DefaultOptions(), DefaultOptions()
	want.Root, want.AllowOther, want.UID, want.NameLife = "/a=b", true, 7, time.Second/2
	if err := got.Set("ro,allow_other, use_ino,,gfarmfs_root=/a=b,uid=7,entry_timeout=0.5,rw"); err != nil || got != want {
		t.Fatalf("got %+v and the error %v, want %+v", got, err, want)
	}
}

func FuzzOptions(f *testing.F) {
	for _, list := range []string{"", "ro=1", "uid=-1", "gid=4294967295", "uid=4294967294", "attr_timeout=1e300", "entry_timeout=-1", "entry_timeout=nan"} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		o := DefaultOptions()
		if o.Set(list) == nil && (max(o.UID, o.GID) >= noAccount || min(o.AttributeLife, o.NameLife) < 0 || max(o.AttributeLife, o.NameLife) > time.Hour) {
			t.Fatalf("%q gave %+v", list, o)
		}
	})
}
