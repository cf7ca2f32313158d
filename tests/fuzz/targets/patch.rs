#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| longreach_fuzz::patch(input));
