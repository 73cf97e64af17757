//! The objects of a source partition, and the files of a snapshot.

use std::borrow::Cow;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use ratatui::layout::Rect;

use super::peek::PeekScreen;
use super::{Screen, placeholder};
use crate::console::action::{Action, Offer};
use crate::console::canvas::Canvas;
use crate::console::context::{Context, World};
use crate::console::fetch::Fetch;
use crate::console::list::{Browse, Cell, Column, List, Row};
use crate::console::text::{Note, Span, note, short_snapshot};
use crate::console::theme::Tone;
use crate::error::Result;
use crate::hive::Source;
use crate::model::{Object, SourceName, partition_name};
use crate::service::Service;
use crate::service::browse::{Destination, ObjectState, SourceObject, TableFile};
use crate::store::Store;
use crate::store::location::last_segment;

#[derive(Clone)]
enum File {
    Source(SourceObject),
    /// With the snapshot that is being looked at.
    Table(TableFile, Option<i64>),
}

impl File {
    fn object(&self) -> Object {
        match self {
            Self::Source(listed) => listed.object.clone(),
            Self::Table(listed, _) => listed.file.object(),
        }
    }
}

impl Row for File {
    fn key(&self) -> Cow<'_, str> {
        match self {
            Self::Source(listed) => Cow::Borrowed(&listed.object.uri),
            Self::Table(listed, _) => Cow::Borrowed(&listed.file.path),
        }
    }

    fn cells(&self) -> Vec<Cell> {
        match self {
            Self::Source(SourceObject { object, state }) => {
                let state = match state {
                    ObjectState::Overwritten => Tone::Warning.span("~ changed"),
                    ObjectState::Deleted => Tone::Warning.span("- deleted"),
                    ObjectState::NotCopied => Tone::Plain.span("+ not copied"),
                    ObjectState::Copied => Tone::Good.span("  copied"),
                };
                vec![
                    last_segment(&object.uri).into(),
                    Cell::size(object.size),
                    Cell::state(state),
                    (&object.etag).into(),
                ]
            }
            Self::Table(TableFile { file, partition }, shown) => {
                let added = match Some(file.snapshot_id) == *shown {
                    true => Tone::Good.span("+ this"),
                    false => Tone::Plain.span(short_snapshot(file.snapshot_id)),
                };
                let name =
                    format!("{}{}", last_segment(&file.path), if file.is_delete_file { " (deletes)" } else { "" });
                vec![
                    partition_name::shown(partition).into(),
                    Cell::count(file.rows),
                    Cell::size(file.bytes),
                    Cell::state(added),
                    name.into(),
                ]
            }
        }
    }

    fn notes(&self) -> Vec<Note> {
        let more = match self {
            Self::Source(listed) => note("ETag", &listed.object.etag),
            Self::Table(listed, _) => note("Added by", format!("snapshot {}", listed.file.snapshot_id)),
        };
        vec![note("Path", self.key()), more]
    }

    fn title(&self) -> String {
        last_segment(&self.key()).into()
    }
}

type Load = Box<dyn Fn(Service) -> BoxFuture<'static, Result<Vec<File>>>>;

pub struct Files {
    heading: String,
    title: &'static str,
    catalog: Option<String>,
    store: Store,
    load: Load,
    fetch: Fetch<Vec<File>>,
    list: List<File>,
}

impl Files {
    pub fn of_source(
        source: Arc<Source>,
        partition: String,
        destination: Option<Arc<Destination>>,
        world: &World,
    ) -> Self {
        let columns = vec![
            Column::path("OBJECT", 14),
            Column::figure("SIZE", 10),
            Column::ranked("STATE", 12),
            Column::text("ETAG", 48),
        ];
        Self {
            heading: format!("{} > {}", world.short(&source.name), partition_name::shown(&partition)),
            title: "Hive objects",
            catalog: if let SourceName::Table(name) = &source.name { Some(name.catalog.clone()) } else { None },
            store: source.store.clone(),
            load: Box::new(move |service| {
                let (source, partition, destination) = (source.clone(), partition.clone(), destination.clone());
                let objects =
                    async move { service.partition_objects(&source, &partition, destination.as_deref()).await };
                objects.map(|objects| Ok(objects?.into_iter().map(File::Source).collect())).boxed()
            }),
            fetch: Fetch::default(),
            list: List::new(columns),
        }
    }

    /// Those that the snapshot itself added come first.
    pub fn of_snapshot(
        destination: Arc<Destination>,
        snapshot: Option<i64>,
        partition: Option<String>,
        world: &World,
    ) -> Self {
        let table = &destination.table;
        let part = partition.as_deref().map_or_else(
            || format!("snapshot {}", snapshot.unwrap_or_default()),
            |name| partition_name::shown(name).into(),
        );
        let columns = vec![
            Column::path("PARTITION", 14),
            Column::figure("ROWS", 11),
            Column::figure("SIZE", 10),
            Column::ranked("ADDED BY", 8),
            Column::path("FILE", 20),
        ];
        Self {
            heading: format!("{} > {part}", world.short(&table.name)),
            title: "Iceberg files",
            catalog: Some(table.name.catalog.clone()),
            store: table.store().clone(),
            load: Box::new(move |service| {
                let (destination, partition) = (destination.clone(), partition.clone());
                Box::pin(async move {
                    let mut files = service.snapshot_files(&destination.table, snapshot).await?;
                    files.retain(|listed| partition.as_ref().is_none_or(|name| *name == listed.partition));
                    files.sort_by_cached_key(|listed| {
                        (Some(listed.file.snapshot_id) != snapshot, listed.partition.clone())
                    });
                    Ok(files.into_iter().map(|listed| File::Table(listed, snapshot)).collect())
                })
            }),
            fetch: Fetch::default(),
            list: List::new(columns),
        }
    }
}

impl Screen for Files {
    fn heading(&self, _: &World) -> (String, Span) {
        (self.heading.clone(), Tone::Quiet.span(self.fetch.age()))
    }

    fn catalog(&self) -> Option<&str> {
        self.catalog.as_deref()
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        if self.fetch.is_due() {
            self.fetch.start(&context.world.jobs, (self.load)(context.world.service.clone()));
        }
        if let Some(files) = context.receive(&mut self.fetch) {
            self.list.set(files);
        }
    }

    fn offers(&self, _: &World) -> Vec<Offer> {
        let is_gone = matches!(self.list.selected().as_deref(), Some(File::Source(listed)) if listed.state == ObjectState::Deleted);
        let open = Action::Open.offer().label("first rows").unless(self.list.is_empty(), "there is no file to open");
        vec![open.unless(is_gone, "the object is no longer in the source"), Action::Sort.offer()]
    }

    fn act(&mut self, action: Action, context: &mut Context<'_>) {
        match (action, self.list.selected()) {
            (Action::Open, Some(file)) => {
                context.open(PeekScreen::new(self.store.clone(), file.object(), self.catalog.clone()))
            }
            _ => self.fetch.expire(),
        }
    }

    fn list(&mut self) -> Option<&mut dyn Browse> {
        Some(&mut self.list)
    }

    fn advice(&self, world: &World) -> Span {
        Tone::Plain.span(format!("{} shows a file's first rows and its footer.", world.key(Action::Open)))
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        self.list.draw(canvas, area, self.title, &placeholder(&self.fetch, "There are none."), world);
    }
}
