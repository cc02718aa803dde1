//go:build libdrmaa

package main

// #include "types.h"
import "C"

import "gridfield/internal/drmaa"

//export drmaa_run_job
func drmaa_run_job(out *C.char, size C.size_t, jt *C.const_template, why *C.char, whySize C.size_t) C.int {
	return inSession(why, whySize, func(s *drmaa.Session) error {
		room := buffer{out, size}
		if room.missing() {
			return errNull
		}
		return with(jt, func(t *drmaa.Template) error {
			adoptEnvironment()
			id, err := s.Run(t)
			if err != nil {
				return err
			}
			return room.putID(id)
		})
	})
}

//export drmaa_run_bulk_jobs
func drmaa_run_bulk_jobs(out **C.drmaa_job_ids_t, jt *C.const_template, first, last, step C.int, why *C.char, whySize C.size_t) C.int {
	return inSession(why, whySize, func(s *drmaa.Session) error {
		if out == nil {
			return errNull
		}
		return with(jt, func(t *drmaa.Template) error {
			adoptEnvironment()
			ids, err := s.RunBulk(t, int(first), int(last), int(step))
			if err != nil {
				return err
			}
			return newList(out, ids)
		})
	})
}

//export drmaa_control
func drmaa_control(id *C.const_char, action C.int, why *C.char, whySize C.size_t) C.int {
	return inSession(why, whySize, func(s *drmaa.Session) error { return s.Control(goString(id), drmaa.Action(action)) })
}

//export drmaa_job_ps
func drmaa_job_ps(id *C.const_char, out *C.int, why *C.char, whySize C.size_t) C.int {
	return inSession(why, whySize, func(s *drmaa.Session) error {
		state, err := s.State(goString(id))
		if err != nil {
			return err
		}
		return store(out, C.int(state))
	})
}

//export drmaa_synchronize
func drmaa_synchronize(ids **C.const_char, timeout C.long, dispose C.int, why *C.char, whySize C.size_t) C.int {
	return inSession(why, whySize, func(s *drmaa.Session) error {
		if ids == nil {
			return errNull
		}
		return s.Synchronize(goStrings(ids), drmaa.Timeout(timeout), dispose != 0)
	})
}

//export drmaa_wait
func drmaa_wait(
	id *C.const_char, out *C.char, size C.size_t, status *C.int, timeout C.long, usage **C.drmaa_attr_values_t, why *C.char, whySize C.size_t,
) C.int {
	return inSession(why, whySize, func(s *drmaa.Session) error {
		ending, err := s.Wait(goString(id), drmaa.Timeout(timeout))
		if err != nil {
			return err
		}
		// The caller may do without any of the results.
		_ = store(status, C.int(ending.Status))
		if room := (buffer{out, size}); !room.missing() {
			if err := room.putID(ending.ID); err != nil {
				return err
			}
		}
		_ = newList(usage, ending.Usage)
		return nil
	})
}
