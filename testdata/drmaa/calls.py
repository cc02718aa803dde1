"""Calls libdrmaa.so as a careless C program would: with NULLs, short buffers and released handles."""

import os
import unittest
from ctypes import CDLL, byref, c_char_p, c_int, c_long, c_size_t, c_void_p, create_string_buffer

lib = CDLL(os.environ["DRMAA_LIBRARY_PATH"])
NOWHERE = None, c_size_t(1024)
INVALID_ARGUMENT, NO_SESSION, END_OF_LIST = 4, 5, 25


def call(name, *args):
    return getattr(lib, "drmaa_" + name)(*args, *NOWHERE)


def canvas():
    return create_string_buffer(b"#" * 16, 16)


class Calls(unittest.TestCase):
    def setUp(self):
        self.jt = c_void_p()
        self.assertEqual(call("init", None), 0)
        self.addCleanup(call, "exit")
        self.assertEqual(call("allocate_job_template", byref(self.jt)), 0)
        self.assertEqual(call("set_attribute", self.jt, b"drmaa_remote_command", b"/bin/true"), 0)

    def test_text_is_cut_between_characters(self):
        call("set_attribute", self.jt, b"drmaa_job_name", "aéb".encode())
        for size, written in enumerate(["", "\0", "a\0", "a\0", "aé\0", "aéb\0", "aéb\0"]):
            room = canvas()
            code = call("get_attribute", self.jt, b"drmaa_job_name", room, c_size_t(size))
            self.assertEqual((code, room.raw), (0 if size else INVALID_ARGUMENT, written.encode().ljust(16, b"#")))
        why = canvas()
        lib.drmaa_init(None, why, c_size_t(5))
        self.assertEqual(why.raw[4:], b"\0".ljust(12, b"#"))

    def test_an_id_is_never_cut(self):
        ids, count, room = c_void_p(), c_int(), canvas()
        self.assertEqual(call("run_bulk_jobs", byref(ids), self.jt, 100, 101, 1), 0)
        self.assertEqual((lib.drmaa_get_num_job_ids(ids, byref(count)), count.value), (0, 2))
        self.assertEqual((lib.drmaa_get_next_job_id(ids, room, c_size_t(4)), room.value), (INVALID_ARGUMENT, b""))
        self.assertEqual(lib.drmaa_get_next_job_id(ids, room, c_size_t(16)), 0)
        self.assertEqual(lib.drmaa_get_next_job_id(ids, room, c_size_t(16)), END_OF_LIST)
        self.assertEqual(call("wait", room, *NOWHERE, None, c_long(-1), None), 0)

    def test_nulls(self):
        for name, *args in [
            ("allocate_job_template", None), ("delete_job_template", None), ("version", None, None),
            ("set_attribute", None, b"drmaa_wd", b"/"), ("set_attribute", self.jt, None, b"/"), ("set_attribute", self.jt, b"drmaa_wd", None),
            ("get_vector_attribute", self.jt, b"drmaa_v_argv", None), ("get_attribute_names", None), ("get_contact", *NOWHERE),
            ("run_job", *NOWHERE, self.jt), ("run_job", canvas(), c_size_t(16), None), ("run_bulk_jobs", None, self.jt, 1, 2, 1),
            ("synchronize", None, c_long(0), 0), ("control", b"1", 5), ("wifexited", None, 0), ("wtermsig", *NOWHERE, 0),
        ]:
            self.assertEqual(call(name, *args), INVALID_ARGUMENT, name)
        lib.drmaa_release_job_ids(None)
        self.assertEqual(lib.drmaa_get_next_attr_value(None, canvas(), c_size_t(16)), END_OF_LIST)

    def test_what_is_released_is_refused(self):
        self.assertEqual([call("delete_job_template", self.jt) for _ in range(2)], [0, INVALID_ARGUMENT])
        self.assertEqual([call("exit") for _ in range(2)], [0, NO_SESSION])
        self.assertEqual(call("job_ps", b"1", byref(c_int())), NO_SESSION)

    def test_each_code_has_its_own_words(self):
        lib.drmaa_strerror.restype = c_char_p
        self.assertEqual(len({lib.drmaa_strerror(code) for code in range(-5, 40)}), END_OF_LIST + 2)


unittest.main()
