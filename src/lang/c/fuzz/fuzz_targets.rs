//! Tests that someone wrote for libFuzzer: files that define `LLVMFuzzerTestOneInput`.

use std::path::Path;

use super::entry::{Code, Entry, Form, Slot, Test};
use crate::base::text;
use crate::lang::c::{FUZZ_TARGET, paths};
use crate::record::{Files, Level, Location};

/// A header that comes with clang, and that a reproducer needs for any other compiler.
const DATA_PROVIDER: &str = "fuzzer/FuzzedDataProvider.h";

/// The fuzz targets in a project's folder. `runtime` is the folder that has clang's headers for them.
pub fn list(checkout: &Path, project: &Path, runtime: &Path) -> Vec<Entry> {
    let is_own =
        |file: &&std::path::PathBuf| paths::is_source(file) && !paths::is_vendored(project, file);
    let of_file = |file: &std::path::PathBuf| {
        let (name, source) =
            (file.strip_prefix(checkout).ok()?.to_str()?, paths::read_text(checkout, file));
        let provider = source
            .contains(DATA_PROVIDER)
            .then(|| paths::read(runtime, &runtime.join(DATA_PROVIDER)));
        entry(
            name,
            &source,
            provider.map(|text| (DATA_PROVIDER.to_owned(), text)).into_iter().collect(),
        )
    };
    paths::files_in(project).iter().filter(is_own).filter_map(of_file).collect()
}

/// The entry point for a file, if it is a fuzz target. `files` are those that the target does not have.
pub fn entry(file: &str, source: &str, files: Files) -> Option<Entry> {
    if !paths::defines(source, FUZZ_TARGET) || file.contains(['"', '\\', '\n']) {
        return None;
    }
    let line = source.rfind(FUZZ_TARGET).map(|at| text::line_at(source, at) as u32);
    let has_initializer = paths::defines(source, "LLVMFuzzerInitialize");
    Some(Entry {
        name: file.to_owned(),
        symbol: FUZZ_TARGET.to_owned(),
        location: Location {
            file: Some(file.to_owned()),
            symbol: Some(FUZZ_TARGET.to_owned()),
            line,
        },
        priority: Level::High,
        is_cpp: paths::is_cpp_source(Path::new(file)),
        docs: String::new(),
        parameters: Vec::new(),
        test: Some(Test { file: file.to_owned(), has_initializer, files }),
        code: Code {
            slots: vec![Slot {
                name: "input".to_owned(),
                parameter: String::new(),
                form: Form::Bytes,
            }],
            call: vec![format!("{FUZZ_TARGET}((uint8_t *)input, input_size);")],
            ..Code::default()
        },
    })
}
