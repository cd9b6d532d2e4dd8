//! What `--diff` takes for a change, and what that reaches.

use crate::coverage::MODEL;
use crate::world::{Ran, World};

const SHOP: &str = "\
import json, os
RATES = json.load(open(os.path.join(os.path.dirname(__file__), 'rates.json')))
def price(count):
    return count / RATES['b']
def apart():
    return 1
";

fn committed_shop() -> World {
    let topology = "nodes:\n  - {id: look, prompt: look.md}\n";
    let world = World::with_campaign("", topology, &[("look.md", "{{ scope }}")]);
    world.write("shop/shop.py", SHOP);
    world.write("shop/rates.json", "{\"b\": 2}\n");
    world.commit_all("shop");
    world
}

fn run(world: &World, more: &[&str]) -> Ran {
    world.run(&[&["run", "shop", "--diff", "HEAD", "--agent-cmd", MODEL], more].concat())
}

#[test]
fn a_data_file_puts_its_users_in_reach() {
    let world = committed_shop();
    world.write("shop/rates.json", "{\"b\": 0}\n");
    run(&world, &["--dry-run"]).exits(0).says(r#"{"shop.py":"2-4"}"#).says("+{\"b\": 0}");
}

#[test]
fn comments_prose_and_tests_are_no_change() {
    let world = committed_shop();
    world.edit("shop/shop.py", "    return 1", "    'One.'\n\n    return 1  # Always.");
    world.write("shop/README.md", "A shop.\n");
    world.write("shop/tests/test_shop.py", "import shop\nshop.price(1)\n");
    run(&world, &["--fail-on", "low"]).exits(0).says("has changed since HEAD");
}
