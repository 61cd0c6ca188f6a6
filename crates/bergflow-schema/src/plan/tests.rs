//! Properties of the planner, over random nested schemas.

use std::sync::Arc;

use bergflow_formats::{Column, ColumnKind, FileFacts, FileFormat, FileSchema, Primitive, Stats};
use bergflow_storage::Location;
use bergflow_table::binding::{Binding, Difference};
use bergflow_table::catalog::{NewTable, TableName};
use bergflow_table::records::Candidate;
use bergflow_table::types::promotes;
use bergflow_table::{TableView, Target};
use iceberg::spec::{Schema, Type};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Change, Plan, plan};
use crate::EvolutionOption::{AllowFieldAddition, AllowFieldRelaxation, AllowTypePromotion};
use crate::survey::Survey;
use crate::{DryRunReport, IncompatibleSchemaHandling, SchemaRules};

/// A name mostly decides its column's kind, so that schemas overlap and only sometimes clash.
fn column(name: &'static str, depth: u32) -> BoxedStrategy<Column> {
    let nested = move |kind: ColumnKind, children: BoxedStrategy<Vec<Column>>| {
        children.prop_map(move |children| (kind.clone(), children)).boxed()
    };
    let leaf = |kinds: &[Primitive]| {
        let kinds =
            prop_oneof![30 => prop::sample::select(kinds.to_vec()), 1 => Just(Primitive::String)];
        kinds.prop_map(|kind| (ColumnKind::Primitive(kind), Vec::new())).boxed()
    };
    let decimal = |precision| Primitive::Decimal { precision, scale: 2 };
    let shape = match name {
        "s" | "element" if depth > 0 => nested(ColumnKind::Struct, columns(depth - 1)),
        "l" if depth > 0 => nested(ColumnKind::List, vec![column("element", depth)].boxed()),
        "m" if depth > 0 => {
            nested(ColumnKind::Map, vec![column("key", 0), column("value", 0)].boxed())
        }
        "d" => leaf(&[decimal(9), decimal(12), decimal(18)]),
        "f" => leaf(&[Primitive::Float, Primitive::Double]),
        "key" => leaf(&[Primitive::Long]),
        _ => leaf(&[Primitive::Int, Primitive::Long]),
    };
    let named = move |((kind, children), required): ((ColumnKind, Vec<Column>), bool)| {
        let mut column = Column::new(name, kind);
        (column.children, column.required) = (children, required || name == "key");
        column
    };
    (shape, any::<bool>()).prop_map(named).boxed()
}

fn columns(depth: u32) -> BoxedStrategy<Vec<Column>> {
    let names = prop::sample::subsequence(vec!["n", "d", "f", "s", "l", "m"], 1..5);
    let names = (names, prop::bool::weighted(0.03))
        .prop_map(|(names, twin)| [names, Vec::from_iter(twin.then_some("N"))].concat());
    names
        .prop_shuffle()
        .prop_flat_map(move |names| {
            names.into_iter().map(|name| column(name, depth)).collect::<Vec<_>>()
        })
        .boxed()
}

#[derive(Debug)]
struct Case {
    rules: SchemaRules,
    table: TableView,
    files: Vec<Candidate>,
}

fn file(number: usize, columns: Vec<Column>, table: &TableView) -> Candidate {
    let schema = Arc::new(FileSchema::new(FileFormat::Parquet, columns).unwrap());
    let facts =
        FileFacts { schema, size: 1, rows: 1, stats: Stats::default(), split_offsets: Vec::new() };
    let location = Location::parse(&format!("/lake/{number}.parquet")).unwrap();
    Candidate::new(location, facts, Arc::new(Target::new(table.clone(), None)))
}

fn existing(new: &NewTable, name: &TableName) -> TableView {
    let mut view = TableView::planned(name, new);
    view.stored = serde_json::from_str(
        r#"{"uuid": 1, "metadata_folder": "file:///t/m", "data_folder": "file:///t/d"}"#,
    )
    .unwrap();
    view
}

fn case() -> impl Strategy<Value = Case> {
    let options = vec![AllowFieldAddition, AllowFieldRelaxation, AllowTypePromotion];
    let options = prop_oneof![Just(options.clone()), prop::sample::subsequence(options, 0..=3)];
    let files = prop::collection::vec((columns(2), 1..4_usize), 1..6);
    (options, prop::option::weighted(0.7, columns(2)), files).prop_map(|(options, first, files)| {
        let mut rules = SchemaRules::default();
        let mut table = TableView::missing(&TableName::parse("db.t").unwrap()).unwrap();
        let first = survey(&Vec::from_iter(first.map(|columns| file(0, columns, &table))), 1);
        if let Change::Create(new) = plan(&rules, &table, &first).change {
            table = existing(&new, &table.name);
        }
        rules.evolution = options.into_iter().collect();
        rules.incompatible = IncompatibleSchemaHandling::RouteToErrors;
        let copies = files.into_iter().flat_map(|(columns, copies)| vec![columns; copies]);
        let files =
            copies.enumerate().map(|(number, columns)| file(number, columns, &table)).collect();
        Case { rules, table, files }
    })
}

fn survey(files: &[Candidate], workers: usize) -> Survey {
    let empty = || Survey::new(TableName::parse("db.t").unwrap());
    let mut shares = vec![empty(); workers];
    for (number, file) in files.iter().enumerate() {
        shares[number % workers].add(file, &file.facts.null_free());
    }
    let mut whole = empty();
    shares.into_iter().rev().for_each(|share| whole.merge(share));
    whole
}

fn schema_after<'a>(plan: &'a Plan, table: &'a TableView) -> &'a Schema {
    match &plan.change {
        Change::Create(new) => &new.schema,
        Change::Evolve(schema) | Change::Uncreatable(schema) => schema,
        Change::None => &table.schema,
    }
}

/// Everything that a plan decides.
fn outcome(rules: &SchemaRules, table: &TableView, survey: &Survey) -> (Schema, DryRunReport) {
    let plan = plan(rules, table, survey);
    (schema_after(&plan, table).clone(), DryRunReport::new(rules, survey, &plan, table))
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn file_order_and_worker_count_do_not_matter(case in case(), workers in 2..5_usize, turn in 0..9_usize) {
        let Case { rules, table, mut files } = case;
        let alone = outcome(&rules, &table, &survey(&files, 1));
        files.reverse();
        let turn = turn % files.len();
        files.rotate_left(turn);
        prop_assert_eq!(outcome(&rules, &table, &survey(&files, workers)), alone);
    }

    #[test]
    fn only_changes_that_iceberg_and_the_options_allow_are_made(case in case()) {
        let Case { rules, table, files } = case;
        let (after, _) = outcome(&rules, &table, &survey(&files, 1));
        let allows = |option| rules.evolution.contains(&option);
        for (&id, name) in table.schema.field_id_to_name_map() {
            prop_assert_eq!(after.name_by_field_id(id), Some(&**name));
            let (old, new) = (table.schema.field_by_id(id).unwrap(), after.field_by_id(id).unwrap());
            prop_assert!(old.required == new.required || old.required && allows(AllowFieldRelaxation) && old.name != "key");
            match (&*old.field_type, &*new.field_type) {
                (Type::Primitive(old), Type::Primitive(new)) if old != new => {
                    prop_assert!(promotes(old, new) && allows(AllowTypePromotion));
                }
                (old, new) => prop_assert_eq!(std::mem::discriminant(old), std::mem::discriminant(new)),
            }
        }
        let added = after.field_id_to_name_map().keys().filter(|id| table.schema.field_by_id(**id).is_none());
        for &id in added.filter(|_| table.stored.is_some()) {
            let field = after.field_by_id(id).unwrap();
            prop_assert!(allows(AllowFieldAddition) && id > table.last_column_id);
            prop_assert_eq!(field.required, field.name == "key");
        }
    }

    #[test]
    fn every_accepted_file_is_covered(case in case()) {
        let Case { rules, table, files } = case;
        let survey = survey(&files, 1);
        let plan = plan(&rules, &table, &survey);
        let new = super::create::new_table(&rules.new_table, schema_after(&plan, &table), &[]).unwrap();
        let after = existing(&new, &table.name);
        for verdict in plan.verdicts.iter().filter(|verdict| verdict.objection.is_none()) {
            let binding = Binding::new(&verdict.group.schema, &after);
            prop_assert_eq!(binding.fault, None);
            // With evolution off, extra columns are ignored and nulls are looked for file by file.
            let is_harmless = |it: &Difference| !rules.evolves() && matches!(it, Difference::Extra { .. } | Difference::Nullable(_));
            prop_assert!(binding.differences.iter().all(is_harmless), "{:?}", binding.differences);
        }
    }

    #[test]
    fn a_dry_run_reports_the_real_plan(case in case()) {
        let Case { rules, table, files } = case;
        let survey = survey(&files, 1);
        let real = plan(&rules, &table, &survey);
        let (_, report) = outcome(&SchemaRules { dry_run: true, ..rules.clone() }, &table, &survey);
        prop_assert_eq!(&report.schema_changes, &real.changes);
        prop_assert_eq!(report.schema_changes.is_empty(), !matches!(real.change, Change::Evolve(_)));
        prop_assert_eq!(report.files_allowed + report.files_incompatible, files.len() as u64);
        let created: Option<Schema> = report.created_table.map(|it| serde_json::from_str(&it.schema).unwrap());
        prop_assert_eq!(created.as_ref(), matches!(real.change, Change::Create(_)).then(|| schema_after(&real, &table)));
    }
}
