//! Solidity projects as people lay them out.

use serde_json::json;

use crate::hunts::has;
use crate::world::{HUB, Ran, World, text};

fn run(world: &World, target: &str) {
    world.fuzz(2000, &[target, "--workers", "1", "--time", "20m"]).exits(0);
}

fn contract(pragma: &str, rest: &str) -> String {
    format!("pragma solidity {pragma};\n{rest}\n")
}

/// The path of every file in the hub.
fn stored_files(world: &World) -> String {
    world.git(HUB, &["rev-list", "--all", "--objects"])
}

#[test]
fn installed_dependencies_enter_the_snapshot_and_absent_ones_are_named() {
    let world = World::new();
    let config =
        "[profile.default]\nlibs = ['dependencies', 'lib']\n[dependencies]\ncounts = '1.0.0'";
    world.write("app/foundry.toml", config);
    world.write("app/remappings.txt", "counts/=dependencies/counts-1.0.0/\nsums/=lib/sums/\n");
    world.write("app/.gitmodules", "[submodule \"sums\"]\npath = lib/sums\nurl = ../sums\n");
    world.write(
        "app/package.json",
        json!({"dependencies": {"means": "github:a/means"}}).to_string(),
    );
    world.write("app/.gitignore", "/dependencies\n/lib\nnode_modules\nsrc/Draft.sol\n");
    let imports = "import 'counts/Counts.sol'; import 'sums/Sums.sol'; import 'means/Means.sol';";
    world.write(
        "app/src/Tally.sol",
        contract("^0.8.0", &format!("{imports} contract Tally is Counts {{}}")),
    );
    // Tests and scripts may lack what they import, wherever they are.
    world.write("app/src/test/Tally.t.sol", "import 'forge-std/Test.sol';");
    world
        .write("app/src/Launch.sol", "import 'forge-std/Script.sol'; contract Launch is Script {}");
    world.commit_all("app");
    world
        .run(&["init", "app"])
        .exits(3)
        .says("src/Tally.sol imports counts/Counts.sol, which is missing: run `forge soldeer install`")
        .says("the submodule lib/sums is not checked out; run `git submodule update")
        .says("the package means comes from github:a/means")
        .never_says("forge-std");

    world.write(
        "app/dependencies/counts-1.0.0/Counts.sol",
        contract("^0.8.0", "contract Counts {}"),
    );
    world.write("app/lib/sums/Sums.sol", "");
    world.write("app/node_modules/means/Means.sol", "");
    let private =
        ["dependencies/counts-1.0.0/.env", "dependencies/counts-1.0.0/notes.txt", "src/Draft.sol"];
    private.iter().for_each(|file| world.write(&format!("app/{file}"), "KEY=1"));
    world.run(&["init", "app"]).exits(0);
    let files = stored_files(&world);
    assert!(
        files.contains("Counts.sol") && !private.iter().any(|file| files.contains(file)),
        "{files}"
    );
}

#[test]
fn inherited_settings_and_the_named_compiler_are_kept() {
    let world = World::new();
    // The package of this number on npm holds another compiler.
    world
        .write("app/base.toml", "[profile.default]\nsolc_version = '0.8.7'\nskip = ['src/old/**']");
    let config = "[profile.default]\nextends = 'base.toml'
        additional_compiler_profiles = [{ name = 'old', evm_version = 'istanbul' }]
        compilation_restrictions = [{ paths = 'src/Fee.sol', max_evm_version = 'istanbul' }]";
    world.write("app/foundry.toml", config);
    world.write("app/src/old/Broken.sol", "not Solidity");
    // Only 0.8.7 has `basefee` and lacks user-defined value types, and Istanbul lacks `basefee`.
    let fee = "contract Fee { function fee() external view returns (uint x) { assembly { x := basefee() } } }";
    world.write("app/src/Fee.sol", contract("^0.8.0", fee));
    world.run(&["init", "app"]).exits(3).says("compiling for \"istanbul\"");
    world.edit("app/foundry.toml", "src/Fee.sol", "src/Other.sol");
    world.write("app/src/Other.sol", contract("^0.8.0", "type Price is uint256;"));
    world.run(&["init", "app"]).exits(3).says("src/Other.sol");
    world.write("app/src/Other.sol", "");
    world.run(&["init", "app"]).exits(0);
}

#[test]
fn forges_own_compilers_are_used_and_the_targets_are_not() {
    let world = World::new();
    let compiler =
        |name: &str| format!("#!/bin/sh\ncat >/dev/null\necho 'this is {name}' >&2\nexit 1\n");
    world.write_program("data/svm/0.8.21/solc-0.8.21", &compiler("from svm"));
    world.write_program("app/solc", &compiler("the target's"));
    world.write("app/foundry.toml", "[profile.default]\nsolc = './solc'");
    world.write("app/src/A.sol", contract(">=0.8.0 <0.8.25", "contract A {}"));
    let mut init = world.command(&["init", "app"]);
    Ran::of(init.env("XDG_DATA_HOME", world.path("data"))).exits(3).says("this is from svm");
}

#[test]
fn a_hardhat_configuration_is_run_and_an_old_contract_is_searched_with_its_own_compiler() {
    let world = World::new();
    let manifest = json!({"devDependencies": {
        "hardhat": "^2.22.0", "@nomicfoundation/hardhat-toolbox": "^5.0.0", "@openzeppelin/contracts": ">=3.0.0",
    }});
    world.write("app/package.json", manifest.to_string());
    world.write("app/yarn.lock", "\"@openzeppelin/contracts@>=3.0.0\":\n  version \"3.4.2\"\n");
    world.write(
        "app/compilers.ts",
        "export const version = (minor: number, patch: number): string => `0.${minor}.${patch}`;",
    );
    world.write(
        "app/hardhat.config.ts",
        "import '@nomicfoundation/hardhat-toolbox';
        import { task, HardhatUserConfig } from 'hardhat/config';
        import { version } from './compilers';
        task('accounts').setAction(async () => {});
        if (!process.env.MNEMONIC) throw new Error('set MNEMONIC');
        const config: HardhatUserConfig = {
          paths: { sources: __dirname + '/sol' },
          solidity: {
            compilers: [{ version: version(8, 39) }],
            overrides: { 'sol/Coin.sol': { version: version(7, 6), settings: { optimizer: { enabled: true } } } },
          },
        };
        export default config;",
    );
    world.write("app/sol/INew.sol", contract("^0.8.0", "interface INew { error No(); }"));
    // The subtraction wraps around only before Solidity 0.8.
    let coin = "import '@openzeppelin/contracts/math/SafeMath.sol';
        contract Coin {
            uint256 public totalSupply;
            mapping(address => uint256) public balanceOf;
            function buy() external { balanceOf[msg.sender] += 100; totalSupply = SafeMath.add(totalSupply, 100); }
            function pay() external { balanceOf[msg.sender] -= 100; balanceOf[address(this)] += 100; }
        }";
    world.write("app/sol/Coin.sol", contract(">=0.7.0", coin));
    run(&world, "app");
    let [finding] = &world.reproduced()[..] else { panic!("{:#?}", world.findings()) };
    assert_eq!(finding["location"]["symbol"], "Coin.pay");
    has(&world.reproducer_file(finding, "Repro.t.sol").into(), "Coin:0.7.6");
}

#[test]
fn a_hardhat_3_configuration_takes_its_settings_from_a_package_or_says_that_it_cannot() {
    let world = World::new();
    let manifest = |settings: &str| json!({"type": "module", "devDependencies": {"hardhat": "^3.0.0", "settings": settings}});
    world.write("app/package.json", manifest("github:a/settings").to_string());
    world.write(
        "app/hardhat.config.js",
        "import toolbox from '@nomicfoundation/hardhat-toolbox-viem';
        import { configVariable, defineConfig } from 'hardhat/config';
        import shared from 'settings';
        const production = await Promise.resolve({ ...shared, root: import.meta.url });
        export default defineConfig({
          plugins: [toolbox],
          networks: { main: { url: configVariable('URL') } },
          solidity: { profiles: { default: { version: '0.7.6' }, production } },
        });",
    );
    world.write("app/contracts/A.sol", contract("^0.8.0", "contract A {}"));
    // The JavaScript is left out, or it would be a project that does build.
    let init = ["init", "app", "--include", "contracts"];
    world.run(&init).exits(3).says("its compiler settings come from settings");
    world.write("app/package.json", manifest("file:shared").to_string());
    world.write("app/shared/index.js", "export default { version: '0.8.39' };");
    world.run(&init).exits(0);
}

#[test]
fn a_broken_echidna_property_is_a_finding_in_a_project_of_a_subfolder() {
    let world = World::new();
    world.write("repo/shared/Limits.sol", contract("^0.8.0", "uint256 constant MOST = 2;"));
    world.write("repo/chain/foundry.toml", "[profile.default]\nremappings = ['top/=../']");
    // The name keeps the contract from being searched by itself, which this test need not wait for.
    let seats = "import 'top/shared/Limits.sol';
        contract MockSeats {
            address internal owner = msg.sender;
            uint256 internal taken;
            bool internal isClosed;
            function take() external { require(taken <= MOST); taken += 1; }
            function close() external { if (msg.sender == owner) isClosed = true; }
        }";
    world.write("repo/chain/src/Seats.sol", contract("^0.8.0", seats));
    let suite = "import 'src/Seats.sol';
        contract Checks is MockSeats {
            function echidna_not_overbooked() public view returns (bool) { return taken <= MOST; }
            function property_open() public view returns (bool) { return !isClosed; }
        }";
    world.write("repo/chain/src/echidna/Checks.sol", contract("^0.8.0", suite));
    // By default the deployer makes calls too, and may close.
    world.write("repo/chain/echidna.yaml", "deployer: '0x40000'");
    run(&world, "repo");
    let [finding] = &world.reproduced()[..] else { panic!("{:#?}", world.findings()) };
    has(&finding["invariant"], "`Checks.echidna_not_overbooked` in chain/src/echidna/Checks.sol");
    has(&finding["mechanism"], "after `take`, `take`, `take`");
    assert!(world.hunt_of("checks")["effort"]["lines"]["chain/src/Seats.sol"].is_object());

    world.edit("repo/chain/src/Seats.sol", "taken <= MOST", "taken < MOST");
    world.run(&["reproduce", &text(&finding["id"]), "--target", "repo"]).exits(1);
}

#[test]
fn a_project_of_free_functions_is_searched() {
    let world = World::new();
    world.write("maths/foundry.toml", "");
    let half = "function half(uint8 whole) pure returns (uint8 part) {\npart = whole / 2;\nassert(part * 2 == whole);\n}";
    world.write("maths/src/Half.sol", contract("^0.8.0", half));
    run(&world, "maths");
    let [finding] = &world.reproduced()[..] else { panic!("{:#?}", world.findings()) };
    assert_eq!(finding["location"]["symbol"], "half");
}

#[test]
#[ignore = "fetches a slow compiler: scripts/test --full"]
fn a_contract_whose_syntax_only_its_old_compiler_knows_is_searched() {
    let world = World::new();
    world.write("app/foundry.toml", "[profile.default]\nsolc = '0.4.24'");
    let coin = "contract Coin {
        uint256 public totalSupply;
        mapping(address => uint256) public balanceOf;
        function buy() external { var some = 100; balanceOf[msg.sender] += some; totalSupply += some; }
        function pay() external { balanceOf[msg.sender] -= 100; balanceOf[address(this)] += 100; }
    }";
    world.write("app/src/Coin.sol", contract("^0.4.24", coin));
    run(&world, "app");
    let [finding] = &world.reproduced()[..] else { panic!("{:#?}", world.findings()) };
    assert_eq!(finding["location"]["symbol"], "Coin.pay");
}
