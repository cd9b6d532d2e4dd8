use super::*;

#[test]
fn the_function_at_a_line_has_its_owner_lines_and_documentation() {
    let rust = "impl<T> Show for Frame<T> {\n    /// Reads.\n    ///\n    /// # Panics\n    #[inline]\n    fn parse() {\n        go(|| {\n            1\n        })\n    }\n}";
    let python = "class Frame:\n    @cached\n    def parse(self):\n        \"\"\"Reads.\n\n        Raises: X\n        \"\"\"\n        return 1\n    # after\n";
    let class = "class Frame {\n  // Not this.\n  /**\n   * Reads.\n   */\n  parse() {\n    return 1\n  }\n}";
    let prototype = "/** Reads. */\nFrame.prototype.parse = function () {\n  return 1\n}";
    let solidity = "contract Frame {\n    /// @notice Reads.\n    function parse() public {\n        go();\n    }\n}";
    let go = "package a\n// Reads.\nfunc (f *Frame) parse() {\n\tgo1()\n}";
    let cpp = "/* Reads. */\nint *Frame::parse(char *s)\n{\n    return 0;\n}";
    for (path, source, line, lines, documentation) in [
        ("a.rs", rust, 8, (5, 10), "Reads.\n\n# Panics"),
        ("a.py", python, 8, (2, 8), "Reads.\n\nRaises: X"),
        ("a.js", class, 7, (6, 8), "Reads."),
        ("a.ts", class, 7, (6, 8), "Reads."),
        ("a.js", prototype, 3, (2, 4), "Reads."),
        ("a.sol", solidity, 4, (3, 5), "@notice Reads."),
        ("a.go", go, 4, (3, 5), "Reads."),
        ("a.cpp", cpp, 4, (2, 5), "Reads."),
    ] {
        let expected = Function {
            name: "parse".to_owned(),
            owner: Some("Frame".to_owned()),
            first_line: lines.0,
            last_line: lines.1,
            documentation: documentation.to_owned(),
        };
        assert_eq!(function_at(path, source, line), Some(expected), "{path}");
        assert_eq!(function_at(path, source, 1), None, "{path}");
    }
    let exported = function_at("a.mjs", "/** Adds. */\nexport const add = (a) =>\n  a + 1", 3);
    assert_eq!(exported.map(|one| one.name + &one.documentation).as_deref(), Some("addAdds."));
    assert_eq!(function_at("a.rb", "def parse\nend", 1), None);
}
