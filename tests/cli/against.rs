//! `--against`: two implementations get the same inputs.

use crate::hunts::has;
use crate::world::{World, text};

const PYTHON: &str = r#"import re

def parse(text: str) -> list[int]:
    if not re.fullmatch(r"[0-9]{1,3}(,[0-9]{1,3})*", text):
        raise ValueError("not a list such as '1,20'")
    return [int(one) for one in text.split(",")]
"#;
const NODE: &str = r#"/** @param {string} text */
exports.read = (text) => {
  if (!/^[0-9]{1,3}(,[0-9]{1,3})*,?$/.test(text)) throw new Error("not a list such as '1,20'");
  return text.split(',').filter(Boolean).map(Number);
};
"#;
const RUST: &str = "pub fn parse(text: &str) -> Option<Vec<u8>> { text.split(',').map(|one| one.parse().ok()).collect() }";
const PAIRS: &str = "[[pair]]\nours = 'lists.parse'\ntheirs = 'lists.read'\n";

fn with_two_languages() -> World {
    let world = World::new();
    world.write("lists/lists.py", PYTHON);
    world.write("node/index.js", NODE);
    world.write("node/package.json", r#"{"name": "lists", "version": "1.0.0"}"#);
    world
}

#[test]
fn two_versions_are_paired_by_name_and_the_other_version_cures_the_reproducer() {
    let world = World::new();
    world.write_crate("lists", RUST);
    world.copy(&world.absolute("lists"), "next");
    world.edit("next/src/lib.rs", "one.parse()", "one.trim_start_matches(' ').parse()");
    world.fuzz(20_000, &["lists", "--against", "next", "--workers", "1"]).exits(0);
    let [finding] = &world.reproduced()[..] else { panic!("{:#?}", world.findings()) };
    assert_eq!(finding["class"], "disagreement");
    let id = text(&finding["id"]);
    world.run(&["reproduce", &id, "--target", "next"]).exits(1).says("did-not-fail");
}

#[test]
fn two_languages_are_paired_by_a_file() {
    let world = with_two_languages();
    world.run(&["run", "lists", "--against", "node"]).exits(2).says("--pairs");
    world.write("long.toml", PAIRS.to_owned() + &"\n".repeat(256 << 10));
    world
        .run(&["run", "lists", "--against", "node", "--pairs", "long.toml"])
        .exits(2)
        .says("long.toml");
    world.write("pairs.toml", format!("\u{feff}{}", PAIRS.replace('\n', "\r\n")));
    world.fuzz(5000, &["lists", "--against", "node", "--pairs", "pairs.toml"]).exits(0);
    let [finding] = &world.reproduced()[..] else { panic!("{:#?}", world.findings()) };
    has(&finding["success"], ",\\\", the target refuses");
}

#[test]
fn a_pair_that_names_no_function_is_no_clean_audit() {
    let world = with_two_languages();
    world.write("pairs.toml", PAIRS.replace("read", "reed"));
    let ran = world.fuzz(100, &["lists", "--against", "node", "--pairs", "pairs.toml"]);
    ran.exits(3).says("lists.reed").says("such as lists.read").never_says("No findings");
}

#[test]
fn go_and_c_are_compared_with_another_language() {
    let go = r#"package lists

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

var list = regexp.MustCompile(`^[0-9]{1,3}(,[0-9]{1,3})*,?$`)

func Parse(text string) (numbers []int, err error) {
	if !list.MatchString(text) {
		return nil, errors.New("not a list")
	}
	for _, one := range strings.Split(strings.TrimSuffix(text, ","), ",") {
		number, _ := strconv.Atoi(one)
		numbers = append(numbers, number)
	}
	return numbers, nil
}
"#;
    let c = r#"#include "lists.h"
bool is_list(const char *text) {
    int digits = 0;
    for (const char *at = text; *at; at++) {
        if (*at == ',' && digits) digits = 0;
        else if (*at < '0' || *at > '9' || ++digits > 3) return false;
    }
    return *text;
}
"#;
    let header = "#include <stdbool.h>\nbool is_list(const char *text);\n";
    for (files, ours) in [
        ([("go.mod", "module example.invalid/lists\ngo 1.19\n"), ("lists.go", go)], "lists.Parse"),
        ([("lists.h", header), ("lists.c", c)], "is_list"),
    ] {
        let world = with_two_languages();
        files.iter().for_each(|(name, contents)| world.write(&format!("ours/{name}"), contents));
        world.write("pairs.toml", format!("[[pair]]\nours = '{ours}'\ntheirs = 'lists.parse'\n"));
        world.fuzz(5000, &["ours", "--against", "lists", "--pairs", "pairs.toml"]).exits(0);
        let [finding] = &world.reproduced()[..] else { panic!("{:#?}", world.findings()) };
        has(&finding["success"], ",\\\", the target ");
        has(&finding["success"], "the other refuses");
    }
}
