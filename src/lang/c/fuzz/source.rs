//! Writes the source of a harness, and of a reproducer. Both make the call with the same statements.

use super::entry::{Case, Code, Entry, Form, LONGEST_INPUT, Number, Slot, Value};
use crate::fuzz::WriteUp;
use crate::lang::c::FUZZ_TARGET;
use crate::lang::c::build::Layout;
use crate::lang::c::build::headers::PRELUDE;

/// The start of the file name under which the compiler knows each entry point's lines.
pub const ENTRY_FILE: &str = "stakeout-entry-";

const KEEP: &str =
    "// Keeps the compiler from reasoning about a value, or from leaving out the call that made it.
#define KEEP(pointer) __asm__ volatile(\"\" : : \"r\"(pointer) : \"memory\")\n";
const IGNORE_CALL: &str = "\nstatic int ignore_call(void) { return 0; }\n";
const EXACT_COPY: &str = "
// Copies bytes to a heap block of their own, so that a sanitizer sees any access past their end.
static char *exact_copy(const char *bytes, size_t size, int is_terminated) {
    char *block = (char *)calloc(size + (is_terminated || size == 0), 1);
    memcpy(block, bytes, size);
    KEEP(block);
    return block;
}\n";
const REPEATED: &str = "
// Returns `size` bytes, in which the last `period` bytes of `start` are repeated.
static const char *repeated(const char *start, size_t start_size, size_t period, size_t size) {
    char *bytes = (char *)malloc(size);
    for (size_t at = 0; at < size; at++) bytes[at] = at < start_size ? start[at] : bytes[at - period];
    return bytes;
}\n";

fn includes(entry: &Entry, layout: &Layout) -> String {
    let standard = if entry.is_cpp { "#include <new>\n#include <sstream>\n" } else { "" };
    match &entry.test {
        Some(test) => format!(
            "#define main main_of_the_fuzz_target\n#include \"{}\"\n#undef main\n\n{PRELUDE}",
            test.file
        ),
        None => format!("{PRELUDE}{standard}\n{}", layout.headers.includes(entry.is_cpp)),
    }
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("    {line}"))
}

/// The statements that follow the slots' declarations. A harness also reports how far it has come.
fn body(entry: &Entry, is_harness: bool) -> Vec<String> {
    let Code { slots, setup, guards, call, acceptance, after, cleanup, .. } = entry.code.clone();
    let enter = |stage: &str| {
        Vec::from_iter(is_harness.then(|| format!("stakeout_enter(STAKEOUT_{stage});")))
    };
    let answer = acceptance.filter(|_| is_harness).map(|one| format!("stakeout_answer({one});"));
    let call = [enter("CALL"), call, Vec::from_iter(answer), enter("CLEANUP"), after].concat();
    let mut lines = setup;
    if guards.is_empty() {
        lines.extend(call);
    } else {
        lines.push(format!("if ({}) {{", guards.join(" && ")));
        lines.extend(indented(call).chain(["}".to_owned()]));
    }
    lines.extend(cleanup.into_iter().rev());
    if entry.is_cpp && entry.test.is_none() {
        let handlers = [
            "} catch (const std::bad_alloc &) {",
            "    throw;",
            "} catch (...) {",
            "    // An exception is how the library refuses an input.",
            "}",
        ];
        lines = ["try {".to_owned()]
            .into_iter()
            .chain(indented(lines))
            .chain(handlers.map(String::from))
            .collect();
    }
    let blocks = slots.iter().filter(|slot| slot.form.width().is_none());
    lines.extend(blocks.map(|slot| format!("free({});", slot.name)));
    lines
}

/// A harness for all of `entries`, which are in one language. Each is chosen by its number.
pub fn harness(entries: &[(usize, &Entry)], layout: &Layout) -> String {
    let Some((_, first)) = entries.first() else { return String::new() };
    let mut source = includes(first, layout);
    if first.test.is_some() {
        return source;
    }
    source += &format!("#include \"runtime.h\"\n{KEEP}{IGNORE_CALL}");
    // The call may have consumed the object.
    source += "#define IS_LIVE(object) ((object) && stakeout_is_live(object))\n";
    let mut cases = String::new();
    for (number, entry) in entries {
        let slots = &entry.code.slots;
        let last = slots.iter().rposition(|slot| slot.form.width().is_none());
        let mut order = Vec::from_iter(slots.iter().enumerate());
        order.sort_by_key(|(_, slot)| slot.form.width().is_none());
        let reads = order.into_iter().map(|(at, slot)| read(slot, Some(at) == last));
        let lines = Vec::from_iter(indented(reads.chain(body(entry, true)).collect())).join("\n");
        source += &format!(
            "#line 1 \"{ENTRY_FILE}{number}\"\n\
             static void stakeout_entry_{number}(struct stakeout_input *stakeout_in) {{\n{lines}\n}}\n"
        );
        cases += &format!("    case {number}: stakeout_entry_{number}(&input); break;\n");
    }
    let linkage = if first.is_cpp { "extern \"C\" " } else { "" };
    source
        + &format!(
            "#line 1 \"{ENTRY_FILE}dispatch\"\n{linkage}int {FUZZ_TARGET}(const uint8_t *data, size_t size) {{\n    \
             struct stakeout_input input = {{data, size}};\n    stakeout_enter(STAKEOUT_SETUP);\n    \
             switch (stakeout_entry()) {{\n{cases}    }}\n    return 0;\n}}\n"
        )
}

/// The statements by which a harness takes one slot's value from its input.
fn read(Slot { name, form, .. }: &Slot, is_last: bool) -> String {
    let form = match form {
        Form::Number(ty, _) => {
            return format!("{ty} {name}; stakeout_number(stakeout_in, &{name}, sizeof {name});");
        }
        Form::Choice(ty, values) => {
            let (count, values) =
                (values.len(), Vec::from_iter(values.iter().map(|one| format!("({ty}){one}"))));
            return format!(
                "uint8_t {name}_at; stakeout_number(stakeout_in, &{name}_at, 1); \
                 {ty} {name}_all[] = {{{}}}, {name} = {name}_all[{name}_at % {count}];",
                values.join(", ")
            );
        }
        Form::Bytes => "BYTES",
        Form::Terminated => "TERMINATED",
        Form::Text => "TEXT",
    };
    let is_last = u8::from(is_last);
    format!(
        "size_t {name}_size; char *{name} = stakeout_bytes(stakeout_in, {is_last}, STAKEOUT_{form}, &{name}_size);"
    )
}

/// A program that makes the call with `failing`, or with `control` if its argument says so. With no
/// control it then makes no call.
pub fn reproducer(
    entry: &Entry,
    failing: &Case,
    control: Option<&Case>,
    layout: &Layout,
) -> String {
    program(entry, declarations(entry, failing, control).concat(), Vec::new(), layout)
}

/// For each slot, the statements that give it its value. Before those come the ones that start `main`.
pub fn declarations(entry: &Entry, failing: &Case, control: Option<&Case>) -> Vec<Vec<String>> {
    let mut lines = vec!["int control = argc > 1 && strcmp(argv[1], \"control\") == 0;".to_owned()];
    lines.extend(control.is_none().then(|| "if (control) return 0;".to_owned()));
    if entry.test.as_ref().is_some_and(|test| test.has_initializer) {
        lines.push("LLVMFuzzerInitialize(&argc, &argv);".to_owned());
    }
    let mut all = vec![lines];
    let values = control.unwrap_or(failing).iter().zip(failing);
    for (Slot { name, form, .. }, (harmless, failing)) in entry.code.slots.iter().zip(values) {
        let either = |write: &dyn Fn(&Value) -> String| match harmless == failing {
            true => write(failing),
            false => format!("control ? {} : {}", write(harmless), write(failing)),
        };
        let value = either(&|value| literal(form, value));
        if let Form::Number(ty, _) | Form::Choice(ty, _) = form {
            all.push(vec![format!("{ty} {name} = {value};"), format!("KEEP(&{name});")]);
            continue;
        }
        let size = either(&|value| {
            if let Value::Bytes(bytes) = value { bytes.len() } else { 0 }.to_string()
        });
        all.push(copy(name, form, &value, &size));
    }
    all
}

/// The statements that declare a byte string, from the expressions for its bytes and its size.
pub fn copy(name: &str, form: &Form, bytes: &str, size: &str) -> Vec<String> {
    let is_terminated = u8::from(*form != Form::Bytes);
    vec![
        format!("size_t {name}_size = {size};"),
        format!("char *{name} = exact_copy({bytes}, {name}_size, {is_terminated});"),
    ]
}

/// A program that makes the call between two lists of statements.
pub fn program(entry: &Entry, before: Vec<String>, after: Vec<String>, layout: &Layout) -> String {
    let lines = [before, body(entry, false), after].concat();
    let main = Vec::from_iter(indented(lines)).join("\n");
    let helper = |name: &str, source| if main.contains(name) { source } else { "" };
    let is_live = helper("IS_LIVE(", "#define IS_LIVE(object) ((object) != NULL)\n");
    let helpers = [
        KEEP,
        is_live,
        helper("ignore_call", IGNORE_CALL),
        helper("exact_copy(", EXACT_COPY),
        helper("repeated(", REPEATED),
    ]
    .concat();
    format!(
        "{}\n{helpers}\nint main(int argc, char **argv) {{\n{main}\n    return 0;\n}}\n",
        includes(entry, layout)
    )
}

/// Gives a write-up a [`program`], and the files that it includes.
pub fn add_program(write_up: &mut WriteUp, entry: &Entry, program: String) {
    write_up.files.extend(entry.test.iter().flat_map(|test| test.files.clone()));
    write_up.set_entry(if entry.is_cpp { "repro.cpp" } else { "repro.c" }, program);
}

fn literal(form: &Form, value: &Value) -> String {
    match (form, value) {
        (_, Value::Bytes(bytes)) => bytes_literal(bytes),
        (Form::Choice(_, values), Value::Bits(at)) => values[*at as usize % values.len()].clone(),
        (Form::Number(_, number), Value::Bits(bits)) => number_literal(*number, *bits),
        _ => "0".to_owned(),
    }
}

fn number_literal(Number { bytes, is_signed, is_float }: Number, bits: u64) -> String {
    let spare = 64 - 8 * u32::from(bytes);
    let float = if bytes == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
    match ((bits << spare) as i64) >> spare {
        _ if is_float && float.is_nan() => "__builtin_nan(\"\")".to_owned(),
        _ if is_float => format!("{float:e}").replace("inf", "__builtin_inf()"),
        _ if !is_signed => format!("{bits}u"),
        i64::MIN => "INT64_MIN".to_owned(),
        signed => signed.to_string(),
    }
}

pub fn bytes_literal(bytes: &[u8]) -> String {
    // The start of the shortest prefix whose last `period` bytes repeat to the end.
    let repeats_from = |period: usize| {
        let start = (period..bytes.len()).rfind(|at| bytes[*at] != bytes[at - period]);
        (start.map_or(period, |at| at + 1), period)
    };
    let repetition = (bytes.len() > 2 * LONGEST_INPUT)
        .then(|| (1..=64).map(repeats_from).find(|(start, _)| *start <= LONGEST_INPUT));
    if let Some((start, period)) = repetition.flatten() {
        return format!(
            "repeated({}, {start}, {period}, {})",
            bytes_literal(&bytes[..start]),
            bytes.len()
        );
    }
    let escape = |byte: &u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(*byte)),
        b'\n' => "\\n".to_owned(),
        b' '..=b'~' => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", String::from_iter(bytes.iter().map(escape)))
}

#[test]
fn values_are_written_as_c_reads_them() {
    assert_eq!(bytes_literal(b"\x001??/\"\xff"), r#""\0001\?\?/\"\377""#);
    let nested = [&b"x="[..], &b"[{".repeat(5000)].concat();
    assert_eq!(bytes_literal(&nested), r#"repeated("x=[{", 4, 2, 10002)"#);
    let number = |bytes, is_signed, is_float, bits| {
        number_literal(Number { bytes, is_signed, is_float }, bits)
    };
    assert_eq!(number(2, true, false, 0xfffe), "-2");
    assert_eq!(number(8, false, false, u64::MAX), "18446744073709551615u");
    assert_eq!(number(4, true, true, f32::NEG_INFINITY.to_bits().into()), "-__builtin_inf()");
}
