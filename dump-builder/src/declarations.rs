//! Managed types, declared as text.
//!
//! ```text
//! class System.Collections.Generic.Stack<T>
//!     T[] _array
//!     Int32 _size _version
//!     core static Object s_onlyOnCore
//!     method Push
//! finalizable App.Outer+Inner : Stack<String>
//! ```
//!
//! A type is referred to by the last part of its name. A line that starts with `fx` or `core` applies
//! to that runtime family alone.

pub(crate) const CLASS: u8 = 0x12;
pub(crate) const VALUE_TYPE: u8 = 0x11;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    /// An index into the [`Catalogue`], and the type arguments.
    Named(usize, Vec<Type>),
    /// The element and the rank; rank 0 is a vector.
    Array(Box<Type>, u64),
    Parameter(usize),
}

impl Type {
    pub fn substitute(&self, arguments: &[Type]) -> Type {
        match self {
            Type::Named(id, own) => {
                Type::Named(*id, own.iter().map(|t| t.substitute(arguments)).collect())
            }
            Type::Array(element, rank) => {
                Type::Array(Box::new(element.substitute(arguments)), *rank)
            }
            Type::Parameter(index) => arguments[*index].clone(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Class,
    Finalizable,
    Struct,
    Enum,
}

/// What a field's value belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Instance,
    Domain,
    Thread,
}

#[derive(Clone)]
pub(crate) struct Field {
    pub name: String,
    pub of: Type,
    pub scope: Scope,
    pub row: u64,
}

impl Field {
    pub fn is_static(&self) -> bool {
        self.scope != Scope::Instance
    }
}

#[derive(Clone)]
pub(crate) struct Definition {
    pub module: usize,
    pub row: u64,
    pub kind: Kind,
    pub full_name: String,
    pub parameters: Vec<String>,
    pub enclosing: Option<usize>,
    pub parent: Option<Type>,
    pub fields: Vec<Field>,
    /// Names and MethodDef rows.
    pub methods: Vec<(String, u64)>,
}

impl Definition {
    pub fn simple_name(&self) -> &str {
        self.full_name.rsplit(['.', '+']).next().unwrap_or_default()
    }

    pub fn is_value_type(&self) -> bool {
        matches!(self.kind, Kind::Struct | Kind::Enum)
    }

    /// The ECMA-335 element type, for the types that have one of their own.
    pub fn short_form(&self) -> Option<u8> {
        const IN_ORDER: [&str; 13] = [
            "Boolean", "Char", "SByte", "Byte", "Int16", "UInt16", "Int32", "UInt32", "Int64",
            "UInt64", "Single", "Double", "String",
        ];
        match self.full_name.strip_prefix("System.")? {
            "IntPtr" => Some(0x18),
            "Object" => Some(0x1c),
            name => IN_ORDER
                .iter()
                .position(|known| *known == name)
                .map(|index| index as u8 + 2),
        }
    }
}

#[derive(Default)]
pub(crate) struct Catalogue {
    pub definitions: Vec<Definition>,
}

impl Catalogue {
    /// Adds the types of one module. `family` is `fx` or `core`.
    pub fn declare(&mut self, module: usize, text: &str, family: &str) {
        let lines: Vec<Vec<&str>> = text
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>())
            .filter_map(|words| match *words.first()? {
                "#" => None,
                first @ ("fx" | "core") => (first == family).then(|| words[1..].to_vec()),
                _ => Some(words),
            })
            .collect();
        // Names first, so that members can refer to types declared later.
        let first = self.definitions.len();
        for words in &lines {
            if let Some(kind) = kind_of(words[0]) {
                // Row 1 is the `<Module>` type.
                self.add_name(
                    module,
                    (self.definitions.len() - first + 2) as u64,
                    kind,
                    words[1],
                );
            }
        }
        let (mut next, mut field_row, mut method_row) = (first, 0, 0);
        for words in &lines {
            if let Some(kind) = kind_of(words[0]) {
                let usual = match kind {
                    Kind::Struct => "ValueType",
                    Kind::Enum => "Enum",
                    _ => "Object",
                };
                let parent = self.parse_in(
                    words.get(3).unwrap_or(&usual),
                    &self.definitions[next].parameters,
                );
                self.definitions[next].parent = (words[1] != "System.Object").then_some(parent);
                next += 1;
            } else if words[0] == "method" {
                for name in &words[1..] {
                    method_row += 1;
                    self.definitions[next - 1]
                        .methods
                        .push((name.to_string(), method_row));
                }
            } else {
                let (scope, words) = match words[0] {
                    "static" => (Scope::Domain, &words[1..]),
                    "threadstatic" => (Scope::Thread, &words[1..]),
                    _ => (Scope::Instance, &words[..]),
                };
                let of = self.parse_in(words[0], &self.definitions[next - 1].parameters);
                for name in &words[1..] {
                    field_row += 1;
                    let field = Field {
                        name: name.to_string(),
                        of: of.clone(),
                        scope,
                        row: field_row,
                    };
                    self.definitions[next - 1].fields.push(field);
                }
            }
        }
    }

    fn add_name(&mut self, module: usize, row: u64, kind: Kind, name: &str) {
        let (full_name, parameters) = name
            .trim_end_matches('>')
            .split_once('<')
            .unwrap_or((name, ""));
        let enclosing = full_name.rsplit_once('+').and_then(|(outer, _)| {
            self.definitions
                .iter()
                .rposition(|known| known.full_name == outer)
        });
        self.definitions.push(Definition {
            module,
            row,
            kind,
            full_name: full_name.to_owned(),
            parameters: parameters
                .split_terminator(',')
                .map(str::to_owned)
                .collect(),
            enclosing,
            parent: None,
            fields: Vec::new(),
            methods: Vec::new(),
        });
    }

    /// The latest definition of that name, so that an assembly loaded again hides its earlier copy.
    pub fn find(&self, name: &str) -> usize {
        let found = self
            .definitions
            .iter()
            .rposition(|known| known.simple_name() == name);
        found.unwrap_or_else(|| panic!("no type is called {name}"))
    }

    pub fn parse(&self, text: &str) -> Type {
        self.parse_in(text, &[])
    }

    fn parse_in(&self, text: &str, parameters: &[String]) -> Type {
        if let Some((element, commas)) = text
            .strip_suffix(']')
            .and_then(|text| text.rsplit_once('['))
        {
            let rank = if commas.is_empty() {
                0
            } else {
                commas.len() as u64 + 1
            };
            return Type::Array(Box::new(self.parse_in(element, parameters)), rank);
        }
        if let Some(index) = parameters.iter().position(|parameter| parameter == text) {
            return Type::Parameter(index);
        }
        let Some((name, arguments)) = text.strip_suffix('>').and_then(|text| text.split_once('<'))
        else {
            return Type::Named(self.find(text), Vec::new());
        };
        let mut depth = 0;
        let arguments = arguments.split(|c| {
            depth += i32::from(matches!(c, '<' | '[')) - i32::from(matches!(c, '>' | ']'));
            c == ',' && depth == 0
        });
        Type::Named(
            self.find(name),
            arguments
                .map(|text| self.parse_in(text, parameters))
                .collect(),
        )
    }

    pub fn is_value_type(&self, of: &Type) -> bool {
        matches!(of, Type::Named(id, _) if self.definitions[*id].is_value_type())
    }

    /// The element type that a FieldDesc records: an enum is its integer, any reference a class.
    pub fn storage(&self, of: &Type) -> u8 {
        let Type::Named(id, _) = of else { return CLASS };
        let definition = &self.definitions[*id];
        match definition.kind {
            Kind::Class | Kind::Finalizable => CLASS,
            Kind::Enum => self.storage(&definition.fields[0].of),
            Kind::Struct => definition.short_form().unwrap_or(VALUE_TYPE),
        }
    }

    /// The name as C# tools print it, such as `System.Collections.Generic.List<System.Int32>[]`.
    pub fn display(&self, of: &Type) -> String {
        match of {
            Type::Parameter(index) => format!("!{index}"),
            Type::Array(element, rank) => {
                format!(
                    "{}[{}]",
                    self.display(element),
                    ",".repeat(rank.saturating_sub(1) as usize)
                )
            }
            Type::Named(id, arguments) => {
                let definition = &self.definitions[*id];
                let (inherited, own) = arguments.split_at(self.inherited_parameters(definition));
                let name = match definition.enclosing {
                    Some(outer) => {
                        format!(
                            "{}+{}",
                            self.display(&Type::Named(outer, inherited.to_vec())),
                            definition.simple_name()
                        )
                    }
                    None => definition.full_name.clone(),
                };
                let own: Vec<_> = own.iter().map(|argument| self.display(argument)).collect();
                if own.is_empty() {
                    name
                } else {
                    format!("{name}<{}>", own.join(", "))
                }
            }
        }
    }

    /// How many of a nested type's parameters are those of the type around it.
    pub fn inherited_parameters(&self, definition: &Definition) -> usize {
        definition
            .enclosing
            .map_or(0, |outer| self.definitions[outer].parameters.len())
    }
}

fn kind_of(keyword: &str) -> Option<Kind> {
    match keyword {
        "class" => Some(Kind::Class),
        "finalizable" => Some(Kind::Finalizable),
        "struct" => Some(Kind::Struct),
        "enum" => Some(Kind::Enum),
        _ => None,
    }
}
