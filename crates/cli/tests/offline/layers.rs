//! Imports run one way. The layers are described in `docs/internals/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, ItemMod, ItemUse, UseTree};

/// A module may import only from the rows above its own.
const CORE: &[&[&str]] = &[
    &["object"],
    &["manifest", "api"],
    &["patch", "webhook"],
    &["model"],
    &["render", "import"],
    &["chart"],
    &["state"],
    &["reconcile"],
    &["inspect"],
];
const RUNTIME: &[&[&str]] = &[
    &["cluster"],
    &["store", "metrics", "helm"],
    &["reconciler"],
    &["tasks"],
    &["process"],
    &["inspect", "webhook"],
    &["client", "probe"],
];

#[test]
fn each_layer_imports_only_from_those_below_it() {
    for (name, layers) in [("core", CORE), ("runtime", RUNTIME)] {
        let rank = |module: &Segments| {
            let rank = layers.iter().position(|layer| layer.contains(&module[0].as_str()));
            rank.unwrap_or_else(|| panic!("{name}::{} is in no layer", module[0]))
        };
        let imports = Source::read(name).imports();
        let between_layers: Vec<_> = imports.iter().filter(|(from, to)| from[0] != to[0]).collect();
        assert!(!between_layers.is_empty());
        let wrong: Vec<_> = between_layers.into_iter().filter(|(from, to)| rank(from) <= rank(to)).map(show).collect();
        assert!(wrong.is_empty(), "in {name}: {wrong:#?}");
    }
}

#[test]
fn the_stages_of_a_reconcile_form_no_cycle() {
    for (name, folder) in [("core", "reconcile"), ("runtime", "reconciler")] {
        let mut edges: BTreeSet<_> = Source::read(name).imports().iter().filter_map(between_siblings).collect();
        edges.retain(|(from, _)| from.len() > 1 && from[0] == folder);
        assert!(!edges.is_empty());
        // An import that nothing leads to, or that leads nowhere, is on no cycle.
        let is_inner = |edges: &BTreeSet<Import>, (from, to): &Import| {
            edges.iter().any(|(_, other)| other == from) && edges.iter().any(|(other, _)| other == to)
        };
        while let Some(outer) = edges.iter().find(|edge| !is_inner(&edges, edge)).cloned() {
            edges.remove(&outer);
        }
        assert!(edges.is_empty(), "in {name}: {:#?}", edges.iter().map(show).collect::<Vec<_>>());
    }
}

/// With the client or the connection in hand, a stage could send a write that the guard has not cleared.
#[test]
fn no_stage_of_a_reconcile_can_reach_the_api_client() {
    let source = Source::read("runtime");
    let users: BTreeSet<_> = source
        .mentions
        .iter()
        .filter(|(_, path)| path.iter().any(|segment| segment == "Api" || segment == "Connection"))
        .map(|(module, _)| module.join("::"))
        .filter(|module| module.starts_with("reconciler"))
        .collect();
    // The parent module only hands the connection on to `Cluster` and `Store`.
    assert_eq!(users, BTreeSet::from(["reconciler".to_owned()]));
}

type Segments = Vec<String>;
/// The module that imports, and the one that defines what it imports.
type Import = (Segments, Segments);

/// The modules of a crate and the paths in them, without its tests. Every path starts at the crate's root.
/// A path inside a macro's arguments is not seen.
#[derive(Default)]
struct Source {
    folder: String,
    current: Segments,
    modules: BTreeSet<Segments>,
    /// Each module with a path that it names.
    mentions: Vec<(Segments, Segments)>,
    /// What each name that a `use` introduces stands for.
    aliases: BTreeMap<Segments, Segments>,
}

impl Source {
    fn read(name: &str) -> Self {
        let mut source = Self { folder: format!("{}/../{name}/src", env!("CARGO_MANIFEST_DIR")), ..Self::default() };
        source.read_file("lib");
        source
    }

    fn read_file(&mut self, stem: &str) {
        let text = std::fs::read_to_string(Path::new(&self.folder).join(format!("{stem}.rs"))).unwrap();
        self.visit_file(&syn::parse_file(&text).unwrap());
    }

    fn imports(&self) -> Vec<Import> {
        let imports = self.mentions.iter().map(|(from, path)| (from.clone(), self.home_of(path)));
        imports.filter(|(from, to)| !from.is_empty() && !to.is_empty()).collect()
    }

    /// The module that defines an item, through any re-exports.
    fn home_of(&self, path: &[String]) -> Segments {
        let depth = (1..=path.len()).take_while(|depth| self.modules.contains(&path[..*depth])).count();
        match path.get(..=depth).and_then(|name| self.aliases.get(name)) {
            Some(original) => self.home_of(&[original, &path[depth + 1..]].concat()),
            None => path[..depth].to_vec(),
        }
    }

    /// Records a path, and returns it from the crate's root. A path into another crate is left out.
    fn mention(&mut self, path: &[String]) -> Option<Segments> {
        let up = path.iter().take_while(|segment| *segment == "super").count();
        let child = [&self.current[..], &path[..1]].concat();
        let absolute = match path[0].as_str() {
            "crate" => path[1..].to_vec(),
            "self" => [&self.current, &path[1..]].concat(),
            "super" => [&self.current[..self.current.len() - up], &path[up..]].concat(),
            _ if self.modules.contains(&child) => [&self.current, path].concat(),
            _ => return None,
        };
        self.mentions.push((self.current.clone(), absolute.clone()));
        Some(absolute)
    }

    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| prefix.iter().cloned().chain((name != "self").then(|| name.to_string()));
        let (path, alias): (Segments, _) = match tree {
            UseTree::Path(path) => return self.add_use(&[prefix, &[path.ident.to_string()]].concat(), &path.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(prefix, tree)),
            UseTree::Glob(_) => (prefix.to_vec(), None),
            UseTree::Name(name) => (with(&name.ident).collect(), with(&name.ident).next_back()),
            UseTree::Rename(name) => (with(&name.ident).collect(), Some(name.rename.to_string())),
        };
        if let Some((original, alias)) = self.mention(&path).zip(alias) {
            self.aliases.insert([&self.current[..], &[alias]].concat(), original);
        }
    }
}

impl Visit<'_> for Source {
    fn visit_item_mod(&mut self, module: &ItemMod) {
        if is_for_tests(&module.attrs) {
            return;
        }
        self.current.push(module.ident.to_string());
        self.modules.insert(self.current.clone());
        match module.content {
            Some(_) => visit::visit_item_mod(self, module),
            None => self.read_file(&self.current.join("/")),
        }
        self.current.pop();
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        if !is_for_tests(&item.attrs) {
            self.add_use(&[], &item.tree);
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.mention(&path.segments.iter().map(|segment| segment.ident.to_string()).collect::<Segments>());
        }
        visit::visit_path(self, path);
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let condition = |attribute: &Attribute| attribute.parse_args::<syn::Ident>().ok();
    attributes.iter().filter(|it| it.path().is_ident("cfg")).filter_map(condition).any(|name| name == "test")
}

/// An import as one between two modules of the same folder. `None` if one module is inside the other.
fn between_siblings((from, to): &Import) -> Option<Import> {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    Some((from.get(..=shared)?.to_vec(), to.get(..=shared)?.to_vec()))
}

fn show((from, to): &Import) -> String {
    format!("{} imports {}", from.join("::"), to.join("::"))
}
