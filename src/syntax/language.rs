//! What the kinds of node in each tree-sitter grammar are for.
//!
//! To add a language, add its grammar to `Cargo.toml`, a `Table` here and a row to `LANGUAGES`.

use std::sync::LazyLock;

/// A set of the roles below.
pub type Roles = u16;

pub const FUNCTION: Roles = 1;
/// A class, struct, trait, impl or contract: its members are definitions.
pub const TYPE: Roles = 1 << 1;
/// A namespace within a file.
pub const MODULE: Roles = 1 << 2;
/// Its children are statements or declarations.
pub const BLOCK: Roles = 1 << 3;
/// An arm or a clause, which may not run when its neighbours do.
pub const BRANCH: Roles = 1 << 4;
/// An expression whose children are branches.
pub const CHOICE: Roles = 1 << 5;
/// It adds a name, a decorator or an export to the node that it ends with.
pub const WRAPPER: Roles = 1 << 6;
/// An attribute that stands before its item, as a sibling.
pub const PREFIX: Roles = 1 << 7;
/// It gives a value or a type a name.
pub const BINDER: Roles = 1 << 8;
pub const IMPORT: Roles = 1 << 9;
pub const STRING: Roles = 1 << 10;
/// Line coverage does not report it.
pub const SILENT: Roles = 1 << 11;
/// Line coverage reports it only if it has a value.
pub const VARIABLE: Roles = 1 << 12;
pub const ASSIGNMENT: Roles = 1 << 13;

/// Each list is of words with spaces between them.
pub struct Table {
    kinds: &'static [(Roles, &'static str)],
    /// Whether the statements outside functions run when the file is loaded.
    pub runs_on_load: bool,
    /// Whether a statement that is only a string is documentation.
    pub has_docstrings: bool,
    /// How documentation comments and attributes start.
    pub doc_marks: &'static str,
    /// How the comments that a compiler reads start.
    pub directives: &'static str,
    /// How the attributes of an item that is built only for tests start.
    pub test_marks: &'static str,
    /// Methods that run without being named. One that ends in `*` is a prefix.
    pub implicit: &'static str,
}

const PLAIN: Table = Table {
    kinds: &[],
    runs_on_load: false,
    has_docstrings: false,
    doc_marks: "",
    directives: "",
    test_marks: "",
    implicit: "",
};

const RUST: Table = Table {
    kinds: &[
        (FUNCTION, "function_item function_signature_item closure_expression"),
        (TYPE, "struct_item enum_item union_item trait_item impl_item"),
        (MODULE, "mod_item foreign_mod_item"),
        (BLOCK, "block declaration_list match_block field_declaration_list enum_variant_list"),
        (BRANCH, "match_arm else_clause"),
        (PREFIX, "attribute_item"),
        (BINDER, "const_item static_item type_item associated_type macro_definition"),
        (BINDER, "field_declaration enum_variant"),
        (IMPORT, "use_declaration extern_crate_declaration"),
        (STRING, "string_literal raw_string_literal char_literal"),
        (SILENT, "const_item static_item type_item macro_definition inner_attribute_item"),
        (VARIABLE, "let_declaration"),
        (ASSIGNMENT, "assignment_expression compound_assignment_expr"),
    ],
    doc_marks: "/// /** #[doc #![doc",
    test_marks: "#[test] #[bench] #[cfg(test)] #[cfg(all(test, #[cfg(doctest)]",
    ..PLAIN
};

const PYTHON: Table = Table {
    kinds: &[
        (FUNCTION, "function_definition lambda"),
        (TYPE, "class_definition"),
        (BLOCK, "block"),
        (BRANCH, "elif_clause else_clause except_clause finally_clause case_clause"),
        (CHOICE, "conditional_expression"),
        (WRAPPER, "decorated_definition expression_statement assignment"),
        (BINDER, "assignment augmented_assignment type_alias_statement"),
        (IMPORT, "import_statement import_from_statement future_import_statement"),
        (STRING, "string"),
        (SILENT, "global_statement nonlocal_statement"),
        (VARIABLE, "assignment"),
        (ASSIGNMENT, "assignment augmented_assignment"),
    ],
    runs_on_load: true,
    has_docstrings: true,
    implicit: "__*",
    ..PLAIN
};

/// With TypeScript's additions.
const JAVASCRIPT: Table = Table {
    kinds: &[
        (FUNCTION, "function_declaration function_expression arrow_function method_definition"),
        (FUNCTION, "generator_function generator_function_declaration"),
        (FUNCTION, "function_signature abstract_method_signature"),
        (TYPE, "class class_declaration abstract_class_declaration"),
        (MODULE, "internal_module module"),
        (BLOCK, "statement_block class_body switch_body switch_case switch_default else_clause"),
        (BRANCH, "switch_case switch_default else_clause catch_clause finally_clause"),
        (WRAPPER, "export_statement expression_statement lexical_declaration variable_declaration"),
        (WRAPPER, "variable_declarator assignment_expression pair field_definition"),
        (WRAPPER, "public_field_definition ambient_declaration"),
        (PREFIX, "decorator"),
        (BINDER, "variable_declarator assignment_expression augmented_assignment_expression"),
        (BINDER, "field_definition public_field_definition"),
        (BINDER, "interface_declaration type_alias_declaration enum_declaration"),
        (IMPORT, "import_statement export_clause"),
        (STRING, "string template_string regex"),
        (SILENT, "switch_case catch_clause interface_declaration type_alias_declaration"),
        (VARIABLE, "variable_declarator"),
        (ASSIGNMENT, "assignment_expression augmented_assignment_expression"),
    ],
    runs_on_load: true,
    doc_marks: "/**",
    implicit: "constructor toString toJSON valueOf then next iterator asyncIterator toPrimitive",
    ..PLAIN
};

const SOLIDITY: Table = Table {
    kinds: &[
        (FUNCTION, "function_definition modifier_definition constructor_definition"),
        (FUNCTION, "fallback_receive_definition"),
        (TYPE, "contract_declaration library_declaration interface_declaration"),
        (BLOCK, "contract_body function_body block_statement assembly_statement yul_block"),
        (BRANCH, "catch_clause"),
        (WRAPPER, "statement"),
        (BINDER, "state_variable_declaration constant_variable_declaration struct_declaration"),
        (BINDER, "enum_declaration error_declaration event_definition"),
        (BINDER, "user_defined_type_definition"),
        (IMPORT, "import_directive"),
        (STRING, "string hex_string_literal unicode_string_literal"),
        (SILENT, "catch_clause assembly_flags yul_function_definition"),
        (VARIABLE, "variable_declaration_statement"),
        (ASSIGNMENT, "assignment_expression augmented_assignment_expression"),
    ],
    doc_marks: "/// /**",
    implicit: "constructor fallback receive",
    ..PLAIN
};

/// With the additions of C++.
const C: Table = Table {
    kinds: &[
        (FUNCTION, "function_definition lambda_expression"),
        (TYPE, "struct_specifier union_specifier class_specifier"),
        (MODULE, "namespace_definition linkage_specification"),
        (BLOCK, "compound_statement declaration_list field_declaration_list"),
        (BLOCK | BRANCH, "case_statement else_clause preproc_else"),
        (BLOCK, "preproc_if preproc_ifdef preproc_elif preproc_elifdef"),
        (BRANCH, "catch_clause"),
        (WRAPPER, "template_declaration"),
        (BINDER, "declaration field_declaration type_definition enum_specifier enumerator"),
        (BINDER, "preproc_def preproc_function_def alias_declaration"),
        (IMPORT, "preproc_include using_declaration"),
        (STRING, "string_literal char_literal raw_string_literal"),
        (SILENT, "preproc_if preproc_ifdef preproc_elif preproc_def preproc_function_def"),
        (VARIABLE, "declaration"),
        (ASSIGNMENT, "assignment_expression"),
    ],
    doc_marks: "/// // /** /*",
    implicit: "operator* begin end",
    ..PLAIN
};

const GO: Table = Table {
    kinds: &[
        (FUNCTION, "function_declaration method_declaration func_literal"),
        (BLOCK, "block statement_list"),
        (BRANCH, "expression_case type_case default_case communication_case"),
        (BINDER, "const_spec var_spec type_spec type_alias"),
        (IMPORT, "import_declaration"),
        (STRING, "interpreted_string_literal raw_string_literal rune_literal"),
        (SILENT, "const_declaration type_declaration"),
        (VARIABLE, "var_declaration"),
        (ASSIGNMENT, "assignment_statement"),
    ],
    doc_marks: "//",
    directives: "//go:",
    implicit: "String Error Marshal* Unmarshal* Read Write Close Len Less Swap",
    ..PLAIN
};

pub struct Language {
    extensions: &'static str,
    pub grammar: tree_sitter::Language,
    pub table: &'static Table,
    /// By the id of a kind of node.
    roles: Vec<Roles>,
}

static LANGUAGES: LazyLock<Vec<Language>> = LazyLock::new(|| {
    vec![
        Language::new("rs", tree_sitter_rust::LANGUAGE, &RUST),
        Language::new("py", tree_sitter_python::LANGUAGE, &PYTHON),
        Language::new("js mjs cjs jsx", tree_sitter_javascript::LANGUAGE, &JAVASCRIPT),
        Language::new("ts mts cts", tree_sitter_typescript::LANGUAGE_TYPESCRIPT, &JAVASCRIPT),
        Language::new("tsx", tree_sitter_typescript::LANGUAGE_TSX, &JAVASCRIPT),
        Language::new("sol", tree_sitter_solidity::LANGUAGE, &SOLIDITY),
        Language::new("c", tree_sitter_c::LANGUAGE, &C),
        Language::new("h cc cpp cxx hpp", tree_sitter_cpp::LANGUAGE, &C),
        Language::new("go", tree_sitter_go::LANGUAGE, &GO),
    ]
});

impl Language {
    fn new(
        extensions: &'static str,
        grammar: impl Into<tree_sitter::Language>,
        table: &'static Table,
    ) -> Self {
        let grammar = grammar.into();
        let roles_of = |id: u16| {
            let kind = grammar.node_kind_for_id(id).filter(|_| grammar.node_kind_is_named(id));
            let rows = table.kinds.iter().filter(|row| kind.is_some_and(|kind| lists(row.1, kind)));
            rows.fold(0, |all, (roles, _)| all | roles)
        };
        let roles = (0..grammar.node_kind_count() as u16).map(roles_of).collect();
        Self { extensions, grammar, table, roles }
    }

    pub fn of(path: &str) -> Option<&'static Self> {
        let (_, extension) = path.rsplit_once('.')?;
        LANGUAGES.iter().find(|language| lists(language.extensions, extension))
    }

    pub fn roles(&self, kind: u16) -> Roles {
        self.roles.get(usize::from(kind)).copied().unwrap_or(0)
    }
}

/// Whether `word` is in a list of words with spaces between them.
pub fn lists(list: &str, word: &str) -> bool {
    list.split_whitespace()
        .any(|one| one.strip_suffix('*').map_or(one == word, |start| word.starts_with(start)))
}

/// The first mark of a list that `text` starts with.
pub fn leading_mark(marks: &'static str, text: &str) -> Option<&'static str> {
    marks.split_whitespace().find(|mark| text.starts_with(mark))
}

#[test]
fn each_listed_kind_is_in_a_grammar_of_its_table() {
    for language in LANGUAGES.iter() {
        let kin = LANGUAGES.iter().filter(|other| other.table.kinds == language.table.kinds);
        for kind in language.table.kinds.iter().flat_map(|(_, kinds)| kinds.split(' ')) {
            assert!(kin.clone().any(|one| one.grammar.id_for_node_kind(kind, true) != 0), "{kind}");
        }
    }
}
