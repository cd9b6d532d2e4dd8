//! Reads what the compiler wrappers recorded: which files were compiled, and what they were linked into.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::lang::c::paths::{self, resolve};
use crate::lang::native::compilers::ARCHIVERS;
use crate::syntax::lists;

/// The flags that are followed by a path.
const WITH_PATH: [&str; 7] =
    ["-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-I", "-L"];
/// The other flags whose value may be the next argument.
const WITH_VALUE: [&str; 11] =
    ["-MF", "-MT", "-MQ", "-Xlinker", "-Xclang", "--param", "-o", "-x", "-D", "-U", "-l"];
/// The flags that change what code means, and that both gcc and clang know.
const MEANINGFUL: &str = "-I* -isystem* -iquote* -idirafter* -include* -imacros* -D* -U* -std=* -ansi -O* \
    -march=* -msse* -mssse* -mavx* -maes -mpclmul -msha -mbmi* -mpopcnt -mfma -mf16c -mlzcnt -pthread \
    -fwrapv -fno-strict-* -fsigned-char -funsigned-char -fshort-* -fcommon -fno-builtin* -fpermissive \
    -fno-exceptions -fexceptions -fno-rtti -fgnu89-inline -fms-extensions -ffast-math -fopenmp";
/// An object that was compiled with one of these needs a runtime that callers do not link.
const INSTRUMENTING: &str = "-fsanitize* --coverage -fprofile* -pg";

/// One source file, and how the build compiled it. All paths are absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    pub source: PathBuf,
    pub compiler: String,
    pub is_cpp: bool,
    pub flags: Vec<String>,
    /// The object that the build made, if it can be linked as it is.
    pub object: Option<PathBuf>,
}

/// A library or a program.
#[derive(Debug)]
pub struct Product {
    pub path: PathBuf,
    pub is_library: bool,
    pub units: Vec<Unit>,
    /// The flags and files that name the libraries which it was linked with.
    pub links: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Record {
    /// Each source that compiled, in order.
    pub units: Vec<Unit>,
    /// The sources of the commands that failed.
    pub failed: Vec<PathBuf>,
    /// Whether a shared library could not be linked.
    pub has_failed_library: bool,
    pub products: Vec<Product>,
    by_object: HashMap<PathBuf, Unit>,
}

/// Joins each flag to its value, and makes the paths in flags absolute.
pub fn normalise(folder: &Path, args: impl IntoIterator<Item = String>) -> Vec<String> {
    let (mut args, mut words) = (args.into_iter(), Vec::new());
    while let Some(mut word) = args.next() {
        if WITH_PATH.contains(&&*word) || WITH_VALUE.contains(&&*word) {
            word += &args.next().unwrap_or_default();
        }
        let split = WITH_PATH.iter().find_map(|flag| Some((*flag, word.strip_prefix(flag)?)));
        words.push(match split {
            // The compiler also looks for such a file in the include folders.
            Some(("-include" | "-imacros", file)) if !folder.join(file).is_file() => word,
            Some((flag, path)) => format!("{flag}{}", resolve(folder, path).display()),
            None => word,
        });
    }
    words
}

pub fn meaningful(words: &[String]) -> Vec<String> {
    words.iter().filter(|word| lists(MEANINGFUL, word)).cloned().collect()
}

/// The words of a link command that name libraries.
pub fn links(folder: &Path, words: &[String]) -> Vec<String> {
    let link = |word: &String| match word.starts_with('-') {
        true => lists("-l* -L* -fopenmp", word).then(|| word.clone()),
        false => (word.ends_with(".a") || word.ends_with(".so") || word.contains(".so."))
            .then(|| resolve(folder, word).display().to_string()),
    };
    words.iter().filter_map(link).collect()
}

impl Record {
    /// Reads a folder of records, each of which is named after its process.
    pub fn read(folder: &Path, root: &Path) -> Self {
        let mut names = paths::files_in(folder);
        names.sort_by_key(|name| (name.as_os_str().len(), name.clone()));
        let mut record = Self::default();
        for text in names.iter().map(|name| paths::read_text(folder, name)) {
            let mut fields = text.split('\0');
            while let [Some(status), Some(folder), Some(tool), Some(count)] =
                [(); 4].map(|()| fields.next())
            {
                let folder = Path::new(folder);
                let args = fields.by_ref().take(count.parse().unwrap_or_default());
                let args = args.flat_map(|arg| match arg.strip_prefix('@') {
                    Some(file) => shlex::split(&paths::read_text(root, &resolve(folder, file)))
                        .unwrap_or_default(),
                    None => vec![arg.to_owned()],
                });
                record.add(status == "0", folder, tool, &normalise(folder, args));
            }
        }
        record
    }

    fn add(&mut self, has_succeeded: bool, folder: &Path, tool: &str, words: &[String]) {
        let has = |flags: &str| words.iter().any(|word| lists(flags, word));
        let inputs = words.iter().filter(|word| !word.starts_with('-'));
        let inputs: Vec<PathBuf> = inputs.map(|word| resolve(folder, word)).collect();
        let sources = inputs.iter().filter(|input| paths::is_source(input));
        if has("-E -M -MM -S -fsyntax-only") {
            return;
        } else if !has_succeeded {
            self.has_failed_library |= has("-shared");
            return self.failed.extend(sources.cloned());
        }
        let output = words.iter().find_map(|word| Some(resolve(folder, word.strip_prefix("-o")?)));
        let mut units = Vec::new();
        for source in sources {
            let beside = || Some(folder.join(source.file_name()?).with_extension("o"));
            let object = output.clone().or_else(beside).filter(|_| has("-c"));
            let unit = Unit {
                source: source.clone(),
                compiler: tool.to_owned(),
                is_cpp: paths::is_cpp_source(source) || tool.contains("++") || has("-xc++"),
                flags: meaningful(words),
                object: object.clone().filter(|_| !has(INSTRUMENTING)),
            };
            self.by_object.extend(object.map(|object| (object, unit.clone())));
            self.units.push(unit.clone());
            units.push(unit);
        }
        units.extend(inputs.iter().filter_map(|input| self.by_object.get(input)).cloned());
        let is_archive = ARCHIVERS.contains(&tool);
        if (has("-c") && !is_archive) || units.is_empty() {
            return;
        }
        let archive = inputs.iter().find(|input| input.extension().is_some_and(|end| end == "a"));
        let path = if is_archive { archive.cloned() } else { output };
        self.products.push(Product {
            path: path.unwrap_or(folder.join("a.out")),
            is_library: is_archive || has("-shared -r"),
            units,
            links: if is_archive { Vec::new() } else { links(folder, words) },
        });
    }
}

#[test]
fn objects_are_followed_into_libraries_and_programs() {
    let mut record = Record::default();
    for (has_succeeded, line) in [
        (true, "cc -MM a.c"),
        (true, "cc -I ../include -D N=1 -Wall -MF a.d -c a.c"),
        (false, "cc -c broken.c"),
        (true, "ar rcs liba.a a.o"),
        (true, "g++ --coverage -o bin/tool main.c liba.a -l z"),
    ] {
        let (folder, (tool, args)) = (Path::new("/p/src"), line.split_once(' ').unwrap());
        let words = normalise(folder, args.split(' ').map(String::from));
        record.add(has_succeeded, folder, tool, &words);
    }
    let [library, program] = &record.products[..] else { panic!("{record:?}") };
    assert!(library.is_library && !program.is_library && program.units[0].is_cpp);
    assert_eq!(library.units[0].flags, ["-I/p/include", "-DN=1"]);
    assert_eq!(program.path, Path::new("/p/src/bin/tool"));
    assert_eq!(program.links, ["/p/src/liba.a", "-lz"]);
    assert_eq!(record.failed, [Path::new("/p/src/broken.c")]);
}
