//! Writes a reproducer in JavaScript.

use std::collections::BTreeMap;

use crate::lang::script::fuzz::failure::Kind;
use crate::lang::script::fuzz::program::{
    COMES_BACK, IDS, MOST_ITEMS, Program, REPEATS, Run, digits, indented, is_identifier, joined,
};
use crate::lang::script::fuzz::runner::{Oracle, Use};
use crate::lang::script::fuzz::value::{Call, How, Name, Value};

#[derive(Default)]
struct Writer {
    /// The variable that holds each imported module.
    modules: BTreeMap<String, String>,
    drains: bool,
}

pub fn write(program: &Program, heading: &[String]) -> (&'static str, String, Vec<String>) {
    let mut writer = Writer::default();
    let [failing, control] =
        [&program.failing, &program.control].map(|run| writer.lines(run, program));
    let mut start = vec!["import { createRequire } from \"node:module\";".to_owned()];
    let mut harmful = indented(&failing, "  ");
    let check = writer.check(program);
    if program.failure.kind == Kind::RoundTrip {
        start.push("import { inspect, isDeepStrictEqual } from \"node:util\";".to_owned());
    } else if program.failure.excuse.is_none() {
        harmful = format!(
            "  try {{\n{}  }} catch (error) {{\n    // A refusal would be a right answer.\n    \
             if (/{}/.test(error)) throw error;\n  }}\n",
            indented(&failing, "    "),
            match program.failure.kind {
                Kind::Overflow => "call stack|not a function",
                Kind::Memory => "allocation failed|not a function",
                _ =>
                    "ReferenceError|undefined|null|not a function|not iterable|empty array|constant",
            },
        );
    }
    start.push(String::new());
    for (module, variable) in &writer.modules {
        start.push(match program.imported.contains(module) {
            true => format!("const {variable} = await import({});", quoted(module)),
            false => {
                format!("const {variable} = createRequire(import.meta.url)({});", quoted(module))
            }
        });
    }
    if writer.modules.keys().all(|module| program.imported.contains(module)) {
        start.remove(0);
    }
    start.extend(writer.drains.then(|| {
        format!("const drain = (items) => {{ for (let left = {MOST_ITEMS}; left && !items.next().done; left--); }};")
    }));
    start.extend((program.failure.kind == Kind::RoundTrip).then(|| "let value;".to_owned()));
    let source = format!(
        "{}\n{}\n\nif (process.argv.includes(\"control\")) {{\n{}}} else {{\n{harmful}}}\n{check}",
        indented(heading, "// "),
        start.join("\n").trim(),
        indented(&control, "  "),
    );
    (
        "repro.mjs",
        source,
        failing.iter().map(|line| line.trim_end_matches(';').to_owned()).collect(),
    )
}

/// Writes a reproducer that only imports a module which does not load.
pub fn loading(
    module: &str,
    is_imported: bool,
    heading: &[String],
) -> (&'static str, String, String) {
    let (file, load) =
        if is_imported { ("repro.mjs", "await import") } else { ("repro.cjs", "require") };
    let (heading, line) = (indented(heading, "// "), format!("{load}({})", quoted(module)));
    (file, format!("{heading}\nif (!process.argv.includes(\"control\")) {line};\n"), line)
}

fn quoted(text: &str) -> String {
    crate::lang::script::fuzz::program::quoted(text, |code| format!("\\u{{{code:x}}}"))
}

impl Writer {
    fn lines(&mut self, run: &Run, program: &Program) -> Vec<String> {
        if program.failure.kind == Kind::RoundTrip {
            let values = run.case.iter().flat_map(|call| &call.arguments);
            return values.map(|one| format!("value = {};", self.value(&one.value))).collect();
        }
        let line = |(call, used, is_subject)| {
            let start = if is_subject { "const subject = " } else { "" };
            self.drains |= used == Use::Drain;
            match (self.call(call), used) {
                (call, Use::Drain) => format!("drain({call});"),
                (call, Use::Await) => format!("{start}await {call};"),
                (call, Use::Plain) => format!("{start}{call};"),
            }
        };
        run.steps().map(line).collect()
    }

    fn check(&mut self, program: &Program) -> String {
        let fail =
            |message: String| format!("  console.error(`{message}`);\n  process.exit(1);\n}}\n");
        match (program.oracle, program.failure.kind, program.failing.case.first()) {
            (Oracle::RoundTrip(decoder), Kind::RoundTrip, Some(call)) => format!(
                "let encoded, decoded;\ntry {{\n  encoded = {}(value);\n}} catch {{\n  process.exit(); // A refusal would be a right answer.\n}}\n\
                 try {{\n  decoded = {}(encoded);\n}} catch (error) {{\n  decoded = error;\n}}\n\
                 if (!isDeepStrictEqual(decoded instanceof Uint8Array ? Buffer.from(decoded) : decoded, value)) {{\n{}",
                self.name(&call.name),
                self.name(decoder),
                fail(format!("${{inspect(value)}} {COMES_BACK} ${{inspect(decoded)}}")),
            ),
            (Oracle::State(names), Kind::Repeats, _) => {
                let source =
                    names.iter().filter(|name| name.to_string() == program.failure.function);
                let check = |name| {
                    format!(
                        "const ids = Array.from({{ length: {IDS} }}, () => {}());\nif (new Set(ids).size < ids.length) {{\n{}",
                        self.name(name),
                        fail(format!("{REPEATS}: ${{ids}}")),
                    )
                };
                source.map(check).collect()
            }
            _ => String::new(),
        }
    }

    fn name(&mut self, name: &Name) -> String {
        let start = match name.module.as_str() {
            "" => "subject".to_owned(),
            "globalThis" if name.path.iter().all(|part| is_identifier(part)) => {
                return name.path.join(".");
            }
            module => {
                let count = self.modules.len();
                let variable =
                    || if count == 0 { "target".to_owned() } else { format!("target{count}") };
                self.modules.entry(module.to_owned()).or_insert_with(variable).clone()
            }
        };
        name.path.iter().fold(start, |owner, part| match part.as_str() {
            "Symbol.iterator" => format!("{owner}[Symbol.iterator]"),
            part if is_identifier(part) => format!("{owner}.{part}"),
            part => format!("{owner}[{}]", quoted(part)),
        })
    }

    fn call(&mut self, call: &Call) -> String {
        let callee = self.name(&call.name);
        let last = call.arguments.iter().filter_map(|one| one.position).max();
        let arguments = last.into_iter().flat_map(|last| 0..=last).map(|position| {
            let given = call.arguments.iter().find(|one| one.position == Some(position));
            given.map_or("undefined".to_owned(), |one| self.value(&one.value))
        });
        let arguments = arguments.collect::<Vec<_>>().join(", ");
        match call.how {
            How::Call => format!("{callee}({arguments})"),
            How::New => format!("new {callee}({arguments})"),
            How::Get => callee,
        }
    }

    fn list(&mut self, items: &[Value]) -> String {
        format!("[{}]", items.iter().map(|item| self.value(item)).collect::<Vec<_>>().join(", "))
    }

    fn value(&mut self, value: &Value) -> String {
        match value {
            Value::Null => "null".to_owned(),
            Value::Flag(flag) => flag.to_string(),
            Value::Integer(text) => digits(text),
            Value::Number(text) => {
                let written = format!("{:?}", text.parse().unwrap_or(f64::NAN));
                written.trim_end_matches(".0").replace("inf", "Infinity")
            }
            Value::Text(text) => quoted(text),
            Value::Repeat(before, unit, times, after) => {
                joined(quoted(before), format!("{}.repeat({times})", quoted(unit)), quoted(after))
            }
            Value::Bytes(bytes) => format!("Buffer.from({bytes:?})"),
            Value::List(items) | Value::Tuple(items) | Value::Archive(items) => self.list(items),
            Value::Set(items) => format!("new Set({})", self.list(items)),
            Value::Map(pairs) => {
                let pair = |(key, item): &(Value, Value)| match (self.value(key), self.value(item))
                {
                    (written, item) if matches!(key, Value::Text(key) if key != "__proto__") => {
                        format!("{written}: {item}")
                    }
                    (written, item) => format!("[{written}]: {item}"),
                };
                format!("{{{}}}", pairs.iter().map(pair).collect::<Vec<_>>().join(", "))
            }
            Value::Record(fields) => {
                let pairs =
                    fields.iter().map(|one| (Value::Text(one.name.clone()), one.value.clone()));
                self.value(&Value::Map(pairs.collect()))
            }
            Value::Name(name) => self.name(name),
            Value::Call(call) => self.call(call),
            Value::Source(source) => source.clone(),
            Value::Fixed(value) => self.value(value),
        }
    }
}
