//! The entries of `partition_fields` and `sort_fields`.

use bergflow_table::grammar::{SortTerm, Term};
use iceberg::spec::NullOrder::{First, Last};
use iceberg::spec::SortDirection::{Ascending, Descending};
use iceberg::spec::Transform;

#[test]
fn every_transform_parses_and_names_its_field() {
    for (text, column, transform, field_name) in [
        ("region", "region", Transform::Identity, "region"),
        ("identity(my-col)", "my-col", Transform::Identity, "my-col"),
        ("bucket(id, 16)", "id", Transform::Bucket(16), "id_bucket"),
        ("truncate(user.name,4)", "user.name", Transform::Truncate(4), "user.name_trunc"),
        ("year(ts)", "ts", Transform::Year, "ts_year"),
        ("month(ts)", "ts", Transform::Month, "ts_month"),
        ("  DAY ( Ts )  ", "Ts", Transform::Day, "Ts_day"),
        ("hour(año)", "año", Transform::Hour, "año_hour"),
        ("void(ts)", "ts", Transform::Void, "ts_null"),
        ("day", "day", Transform::Identity, "day"),
    ] {
        let term: Term = text.parse().unwrap();
        assert_eq!((term.column.as_str(), term.transform), (column, transform), "{text}");
        assert_eq!(term.field_name(), field_name);
    }
}

#[test]
fn a_bad_term_is_quoted_with_the_legal_forms() {
    let names = ["", "two words", "a..b", ".a", "a,b"];
    let calls = ["week(ts)", "day()", "day(ts", "day(ts) x", "day(a, b)", "day(hour(ts))"];
    let counts = ["bucket(id)", "bucket(16, id)", "bucket(id, 0)", "truncate(id, -1)"];
    for text in names.into_iter().chain(calls).chain(counts).chain(["bucket(id, 2147483648)"]) {
        let message = text.parse::<Term>().unwrap_err().to_string();
        assert!(message.contains(&format!("`{text}`")), "{message}");
        assert!(message.contains("bucket(column, N)"), "{message}");
    }
}

#[test]
fn nulls_sort_as_the_smallest_value_unless_stated() {
    for (text, term, direction, null_order) in [
        ("ts", "ts", Ascending, First),
        ("ts asc", "ts", Ascending, First),
        ("ts desc", "ts", Descending, Last),
        ("ts nulls last", "ts", Ascending, Last),
        ("ts  DESC  Nulls  First", "ts", Descending, First),
        ("bucket(id, 4) asc nulls last", "bucket(id, 4)", Ascending, Last),
        ("desc", "desc", Ascending, First),
        ("asc desc", "asc", Descending, Last),
    ] {
        let sort: SortTerm = text.parse().unwrap();
        assert_eq!(sort.term, term.parse::<Term>().unwrap(), "{text}");
        assert_eq!((sort.direction, sort.null_order), (direction, null_order), "{text}");
    }
}

#[test]
fn a_bad_sort_term_is_quoted_with_the_keywords() {
    for text in ["", "void(ts)", "ts up", "ts nulls", "ts asc desc", "ts nulls first desc"] {
        let message = text.parse::<SortTerm>().unwrap_err().to_string();
        assert!(message.contains(&format!("`{text}`")), "{message}");
        assert!(message.contains("asc or desc"), "{message}");
    }
}
