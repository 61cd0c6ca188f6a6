//! Random Parquet files, written by the library, each with a record of what went into it.

mod types;
mod write;

use std::collections::BTreeSet;

use bergflow_formats::{Column, ColumnKind, ColumnPath, Primitive};
use bytes::Bytes;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use proptest::collection::vec;
use proptest::prelude::{Strategy, any, prop_oneof};
use proptest::sample::select;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub use types::{LeafType, Value, all_types, supported_types};

#[derive(Clone, Debug)]
struct Field {
    optional: bool,
    shape: Shape,
}

#[derive(Clone, Debug)]
enum Shape {
    Leaf(LeafType),
    Struct(Vec<Field>),
    List(Box<Field>),
    TwoLevelList,
    Map(Box<Field>),
}

#[derive(Clone, Debug)]
struct Settings {
    statistics: EnabledStatistics,
    truncate_length: Option<usize>,
    version: WriterVersion,
    compression: Compression,
    dictionary: bool,
}

/// All that decides the bytes of a file.
#[derive(Clone, Debug)]
pub struct Recipe {
    fields: Vec<Field>,
    with_ids: bool,
    /// The rows of each, and the chance that an optional value is null.
    row_groups: Vec<(usize, f64)>,
    settings: Settings,
    seed: u64,
}

pub fn recipes(types: Vec<LeafType>) -> impl Strategy<Value = Recipe> {
    let leaves = (any::<bool>(), select(types))
        .prop_map(|(optional, leaf)| Field { optional, shape: Shape::Leaf(leaf) });
    let nested = leaves.clone().prop_recursive(3, 12, 3, |inner| {
        let shapes = prop_oneof![
            4 => vec(inner.clone(), 1..4).prop_map(Shape::Struct),
            2 => inner.clone().prop_map(|element| Shape::List(Box::new(element))),
            2 => inner.prop_map(|value| Shape::Map(Box::new(value))),
            1 => proptest::strategy::Just(Shape::TwoLevelList),
        ];
        (any::<bool>(), shapes).prop_map(|(optional, shape)| Field { optional, shape })
    });
    let fields = vec(prop_oneof![2 => leaves, 1 => nested], 1..10);
    let row_groups = vec((select(vec![0, 1, 2, 5, 20]), select(vec![0.0, 0.0, 0.2, 1.0])), 0..5);
    (fields, any::<bool>(), row_groups, settings(), any::<u64>()).prop_map(
        |(fields, with_ids, row_groups, settings, seed)| Recipe {
            fields,
            with_ids,
            row_groups,
            settings,
            seed,
        },
    )
}

fn settings() -> impl Strategy<Value = Settings> {
    let choices = (
        select(vec![EnabledStatistics::None, EnabledStatistics::Chunk, EnabledStatistics::Page]),
        select(vec![None, Some(1), Some(4), Some(64)]),
        select(vec![WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]),
        select(vec![Compression::UNCOMPRESSED, Compression::SNAPPY]),
        any::<bool>(),
    );
    choices.prop_map(|(statistics, truncate_length, version, compression, dictionary)| Settings {
        statistics,
        truncate_length,
        version,
        compression,
        dictionary,
    })
}

/// One value or gap of a physical column.
pub struct Slot {
    row_group: usize,
    levels: Levels,
    pub value: Option<Value>,
}

#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    /// The lists and maps around the value.
    collections: i16,
}

pub struct Leaf {
    pub kind: LeafType,
    pub slots: Vec<Slot>,
}

pub struct Written {
    pub bytes: Bytes,
    /// As they should be read, but that an unsupported type has no description.
    pub columns: Vec<Column>,
    pub leaves: Vec<Leaf>,
    /// The columns that are null somewhere that their parent is present.
    pub holding_null: BTreeSet<ColumnPath>,
}

impl Recipe {
    pub fn write(&self) -> Written {
        let mut schema = Declaration { last_id: self.with_ids.then_some(0), ..Default::default() };
        let columns = schema.fields(&self.fields);
        let mut rows = Rows {
            rng: StdRng::seed_from_u64(self.seed),
            row_group: 0,
            null_chance: 0.0,
            path: Vec::new(),
            leaves: schema.leaves,
            holding_null: BTreeSet::new(),
        };
        for &(count, null_chance) in &self.row_groups {
            rows.null_chance = null_chance;
            (0..count).for_each(|_| rows.fill_all(&columns, Levels::default()));
            rows.row_group += 1;
        }
        let properties = WriterProperties::builder()
            .set_statistics_enabled(self.settings.statistics)
            .set_statistics_truncate_length(self.settings.truncate_length)
            .set_writer_version(self.settings.version)
            .set_compression(self.settings.compression)
            .set_dictionary_enabled(self.settings.dictionary)
            .set_write_batch_size(8)
            .set_data_page_row_count_limit(8)
            .build();
        let message = format!("message row {{ {} }}", schema.text);
        let bytes = write::file(&message, properties, &rows.leaves, self.row_groups.len());
        Written { bytes, columns, leaves: rows.leaves, holding_null: rows.holding_null }
    }
}

/// A schema in the library's text form.
#[derive(Default)]
struct Declaration {
    text: String,
    last_id: Option<i32>,
    leaves: Vec<Leaf>,
}

impl Declaration {
    fn fields(&mut self, fields: &[Field]) -> Vec<Column> {
        fields.iter().enumerate().map(|(at, field)| self.field(&format!("f{at}"), field)).collect()
    }

    fn field(&mut self, name: &str, field: &Field) -> Column {
        let always_null =
            matches!(field.shape, Shape::Leaf(leaf) if leaf.read_as == Some(Primitive::Null));
        let repetition = if field.optional || always_null { "OPTIONAL" } else { "REQUIRED" };
        let (kind, annotation) = match &field.shape {
            Shape::Leaf(leaf) => return self.leaf(repetition, name, *leaf),
            Shape::Struct(_) => (ColumnKind::Struct, ""),
            Shape::List(_) | Shape::TwoLevelList => (ColumnKind::List, "(LIST)"),
            Shape::Map(_) => (ColumnKind::Map, "(MAP)"),
        };
        let mut column = self.start(repetition, "group", name, annotation, kind);
        self.text += "{ ";
        match &field.shape {
            Shape::Struct(fields) => column.children = self.fields(fields),
            Shape::List(element) => {
                self.text += "REPEATED group list { ";
                column.children.push(self.field("item", element));
                self.text += "} ";
            }
            Shape::Map(value) => {
                self.text += "REPEATED group key_value { ";
                column.children.push(self.leaf("REQUIRED", "key", types::STRING));
                column.children.push(self.field("value", value));
                self.text += "} ";
            }
            _ => column.children.push(self.leaf("REPEATED", "array", types::STRING)),
        }
        self.text += "} ";
        if column.kind == ColumnKind::List {
            column.children[0].name = "element".to_owned();
        }
        column
    }

    fn leaf(&mut self, repetition: &str, name: &str, leaf: LeafType) -> Column {
        let kind =
            leaf.read_as.map_or(ColumnKind::Unsupported(String::new()), ColumnKind::Primitive);
        let mut column = self.start(repetition, leaf.physical, name, leaf.annotation, kind);
        self.text += "; ";
        column.leaf = Some(self.leaves.len());
        self.leaves.push(Leaf { kind: leaf, slots: Vec::new() });
        column
    }

    fn start(
        &mut self,
        repetition: &str,
        physical: &str,
        name: &str,
        annotation: &str,
        kind: ColumnKind,
    ) -> Column {
        self.last_id = self.last_id.map(|id| id + 7);
        let id = self.last_id.map(|id| format!("= {id}")).unwrap_or_default();
        self.text += &format!("{repetition} {physical} {name} {annotation} {id} ");
        let mut column = Column::new(name, kind);
        (column.field_id, column.required) = (self.last_id, repetition != "OPTIONAL");
        column
    }
}

/// Makes up rows, already shredded into physical columns.
struct Rows {
    rng: StdRng,
    row_group: usize,
    null_chance: f64,
    path: ColumnPath,
    leaves: Vec<Leaf>,
    holding_null: BTreeSet<ColumnPath>,
}

impl Rows {
    fn fill_all(&mut self, columns: &[Column], levels: Levels) {
        for (index, column) in columns.iter().enumerate() {
            self.path.push(index);
            self.fill(column, levels);
            self.path.pop();
        }
    }

    fn fill(&mut self, column: &Column, mut levels: Levels) {
        if !column.required {
            let always_null = column.kind == ColumnKind::Primitive(Primitive::Null);
            if always_null || self.rng.random_bool(self.null_chance) {
                self.holding_null.insert(self.path.clone());
                return self.leave_empty(column, levels);
            }
            levels.definition += 1;
        }
        if let Some(leaf) = column.leaf {
            let leaf = &mut self.leaves[leaf];
            let value = Some(leaf.kind.random_value(&mut self.rng));
            leaf.slots.push(Slot { row_group: self.row_group, levels, value });
        } else if column.kind == ColumnKind::Struct {
            self.fill_all(&column.children, levels);
        } else if self.rng.random_bool(0.25) {
            self.leave_empty(column, levels);
        } else {
            levels.definition += 1;
            levels.collections += 1;
            for _ in 0..self.rng.random_range(1..4) {
                self.fill_all(&column.children, levels);
                levels.repetition = levels.collections;
            }
        }
    }

    fn leave_empty(&mut self, column: &Column, levels: Levels) {
        if let Some(leaf) = column.leaf {
            self.leaves[leaf].slots.push(Slot { row_group: self.row_group, levels, value: None });
        }
        column.children.iter().for_each(|child| self.leave_empty(child, levels));
    }
}
