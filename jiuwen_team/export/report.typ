// Sets report.json, whose nodes are those of document.py. Strings from it are shown and never evaluated.
#let report = json("report.json")
#let fonts = json(bytes(sys.inputs.fonts))
#let chinese = report.language == "zh"
#let (ink, accent, grey, rule, tint) = ("#1f2933", "#1f4e79", "#5f6b7a", "#d5dbe3", "#f1f4f8").map(rgb)

#set document(title: report.title)
#set text(size: 10.5pt, fill: ink, lang: report.language, region: if chinese { "cn" }, ligatures: false)
// Libertinus and DejaVu Sans Mono come with Typst.
#set text(font: (..fonts, "Libertinus Serif"))
#set text(top-edge: 0.75em, bottom-edge: -0.1em, hyphenate: false)
#set par(leading: if chinese { 0.85em } else { 0.6em }, spacing: if chinese { 1.35em } else { 1.15em }, justify: chinese)
#set page(paper: "a4", margin: (x: 2.5cm, y: 2.6cm), footer: context {
  set text(8.5pt, grey)
  let title = report.title.clusters()
  let room = if chinese { 42 } else { 85 }
  if title.len() > room { title = title.slice(0, room) + ("…",) }
  title.join() + h(1fr) + counter(page).display("1 / 1", both: true)
})
#set list(indent: 0.6em, body-indent: 0.6em, spacing: 0.9em, marker: ([•], [–]))
#set enum(indent: 0.4em, body-indent: 0.6em, spacing: 0.9em)
#set super(typographic: false, size: 0.72em)

#show heading: set par(justify: false, leading: 0.5em)
#show heading: set text(11pt)
#show heading: set block(above: 1.7em, below: 0.9em)
#show heading.where(level: 1): set text(15.5pt, accent)
#show heading.where(level: 2): set text(12.5pt, accent)
#show heading.where(level: 1): it => block(width: 100%, stroke: (bottom: 0.6pt + rule), inset: (bottom: 6pt), sticky: true, it.body)
#show raw: set text(font: ("DejaVu Sans Mono", ..fonts))
#show figure.caption: set text(9pt, grey)
#show figure: set block(spacing: 1.5em)
// A word too long for its line would run off the page. Boxes let it break and add nothing to copied text.
#show regex("[0-9A-Za-z_.=&]{30,}"): it => it.text.clusters().map(box).join()

#let span(it) = {
  let body = if it.role == "code" { raw(it.text) } else { text(it.text) }
  if it.role == "citation" { body = super(body) }
  if it.role == "calculated" { body = box(text(0.8em, grey, body)) }
  if it.role == "unverified" { body = box(fill: rgb("#fdf0d5"), outset: (y: 2pt), text(0.8em, rgb("#8a4b00"), body)) }
  if it.bold { body = strong(body) }
  if it.italic { body = emph(body) }
  if it.struck { body = strike(body) }
  if it.link == "" { return body }
  link(if it.link.starts-with("#") { label(it.link.slice(1)) } else { it.link }, text(rgb("#1a62a8"), body))
}
#let spans(all) = [#all.map(span).join()]

#let entry(it) = block(inset: (left: it.depth * 1.4em), spacing: 0.95em, {
  if it.anchor == "" { return it.text }
  let dots = box(width: 1fr, inset: (x: 4pt), text(grey, repeat(gap: 2pt)[.]))
  link(label(it.anchor), box(width: 100%, it.text + dots + context str(locate(label(it.anchor)).page())))
})

#let grid-of(it) = {
  set text(it.size * 1pt)
  set par(justify: false, leading: 0.55em)
  // Typst hashes all that a function captures, so one that is made for each row must not capture the whole table.
  let (size, widths) = (it.size, it.widths)
  // A row stays on one page, unless it may be too tall for any.
  let row(cells) = {
    let tall = cells.zip(widths).any(((cell, width)) => cell.map(s => s.text.len() * size / width + s.text.matches("\n").len()).sum(default: 0) > 25)
    cells.map(cell => table.cell(breakable: tall, spans(cell)))
  }
  block(spacing: 1.6em, table(
    columns: it.widths.map(width => width * 1fr),
    align: it.aligns.map(side => (left: left, center: center, right: right).at(side)),
    inset: (x: 0.55em, y: 0.6em),
    stroke: (_, y) => (bottom: 0.5pt + rule) + if y == 0 { (top: 1.2pt + accent) } else { (:) },
    fill: (_, y) => if y == 0 { tint },
    table.header(..it.rows.first().map(cell => text(accent, strong(spans(cell))))),
    ..it.rows.slice(1).map(row).flatten(),
  ))
}

#let blocks(all) = [#for it in all {
  if it.type == "Paragraph" {
    par(spans(it.spans))
  } else if it.type == "Heading" and it.level == 1 {
    set par(justify: false, leading: 0.5em)
    let body = text(24pt, accent, weight: "bold", spans(it.spans))
    [#block(width: 100%, stroke: (bottom: 2pt + accent), inset: (top: 14pt, bottom: 14pt), below: 20pt, sticky: true, body)#label(it.anchor)]
  } else if it.type == "Heading" {
    [#heading(level: it.level - 1, spans(it.spans))#label(it.anchor)]
  } else if it.type == "DocFigure" {
    let alt = it.caption.map(s => s.text).join()
    figure(image(it.picture, width: calc.min(it.width / 453, 1) * 100%, alt: alt), numbering: none, caption: if alt != none { spans(it.caption) })
  } else if it.type == "Code" {
    set par(justify: false, leading: 0.6em)
    // The time to set a block of code grows with the square of its length, so a long one is set in parts.
    let parts = it.text.split("\n").chunks(200).map(lines => raw(lines.join("\n"), block: true))
    block(width: 100%, fill: tint, inset: 9pt, { set block(spacing: 0.6em); parts.join() })
  } else if it.type == "Quote" {
    block(stroke: (left: 2pt + rule), inset: (left: 10pt, y: 3pt), text(grey, blocks(it.blocks)))
  } else if it.type == "Listing" {
    let items = it.items.map(item => { set par(spacing: 0.9em); blocks(item) })
    if it.start == none { list(tight: false, ..items) } else { enum(tight: false, start: it.start, ..items) }
  } else if it.type == "Table" {
    grid-of(it)
  } else if it.type == "Rule" {
    line(length: 100%, stroke: 0.6pt + rule)
  } else if it.type == "Contents" {
    it.entries.map(entry).join()
  } else if it.type == "Reference" {
    set text(9pt)
    set par(justify: false, leading: 0.55em)
    let cells = (text(grey, "[" + str(it.number) + "]"), spans(it.spans))
    [#block(spacing: 0.9em, grid(columns: (3em, 1fr), ..cells))#label(it.anchor)]
  } else {
    panic("no way to set " + it.type)
  }
}]

#blocks(report.blocks)
