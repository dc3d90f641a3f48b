//! Tables, which turn into labelled lists on a narrow screen.

use maud::{Markup, html};

use super::empty;

#[derive(Clone, Copy)]
pub enum Column {
    Text(&'static str),
    Figure(&'static str),
    Actions,
}

impl Column {
    fn label(self) -> &'static str {
        match self {
            Column::Text(label) | Column::Figure(label) => label,
            Column::Actions => "",
        }
    }

    fn class(self) -> Option<&'static str> {
        matches!(self, Column::Figure(_)).then_some("figure")
    }
}

pub fn table<const N: usize>(
    columns: [Column; N],
    rows: impl IntoIterator<Item = [Markup; N]>,
    when_empty: &str,
) -> Markup {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_none() {
        return empty(when_empty);
    }
    html! {
        table {
            thead { tr { @for column in columns {
                th scope="col" class=[column.class()] {
                    @if matches!(column, Column::Actions) { span.unseen { "Actions" } } @else { (column.label()) }
                }
            } } }
            tbody { @for row in rows { tr { @for (column, cell) in columns.iter().zip(row) {
                td class=[column.class()] data-label=(column.label()) { div { (cell) } }
            } } } }
        }
    }
}
