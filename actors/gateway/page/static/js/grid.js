// The live grid. AG Grid scrolls through row numbers, and each cell paints itself from the query's window.

import { cellParts, flash, unflash } from "./cells.js";
import { byId, element, notify, span } from "./dom.js";
import { direction, isSame, tailLength, textOf } from "./values.js";

const ROW_HEIGHT = 22;
const MARGIN_ROWS = 30;
const CHARACTER_WIDTH = 7.9;
const WIDEST = 420;
const SCROLL_BAR = 17;

export class Grid {
  #api;
  #query = null;
  #fields = [];
  /** For each column: its longest fraction, and the width that its values have needed. */
  #shapes = [];
  #cells = new Set();
  #total = 0;

  constructor({ onSort, onRowChosen }) {
    this.#api = agGrid.createGrid(byId("grid"), {
      // The newer themes write style elements, which the Content-Security-Policy forbids.
      theme: "legacy",
      rowModelType: "infinite",
      // Its rows stay without data. Given any, it would build each of them a second time.
      datasource: { getRows: (asked) => asked.successCallback([], this.#total) },
      maxBlocksInCache: 8,
      infiniteInitialRowCount: 1,
      rowHeight: ROW_HEIGHT,
      headerHeight: 26,
      rowBuffer: 4,
      animateRows: false,
      enableCellTextSelection: true,
      suppressOverlays: ["loading", "noRows", "noMatchingRows"],
      suppressDragLeaveHidesColumns: true,
      defaultColDef: { cellRenderer: this.#cellClass(), suppressMovable: true, minWidth: 48, cellDataType: false },
      // Tab leaves the grid, and the arrows move within it.
      tabToNextCell: () => false,
      tabToNextHeader: () => false,
      onGridSizeChanged: () => this.#spread(),
      onViewportChanged: () => this.#query?.move(this.window()),
      onSortChanged: ({ source }) => source === "uiColumnSorted" && onSort(this.#sort()),
      onColumnResized: ({ source, column }) => {
        if (source === "uiColumnResized" && column) this.#shapes[column.getColId()].width = Infinity;
      },
      onCellFocused: ({ rowIndex }) => this.#query?.row(rowIndex) && onRowChosen(this.#query.row(rowIndex)),
      onCellKeyDown: (pressed) => this.#copy(pressed),
    });
  }

  /** The rows in sight and a margin, in steps, so that not every scrolled row asks the gateway. */
  window() {
    const first = Math.max(this.#api.getFirstDisplayedRowIndex() - MARGIN_ROWS, 0);
    return { start: first - (first % 10), count: Math.ceil(innerHeight / ROW_HEIGHT) + 2 * MARGIN_ROWS + 10 };
  }

  clear() {
    this.#query = null;
    this.#setColumns([], []);
    this.#setTotal(0);
  }

  show(query) {
    this.#query = query;
    if (query.fields !== this.#fields) this.#setColumns(query.fields, query.request.sort);
    else if (this.#measure()) this.#spread();
    this.#setTotal(query.total);
    query.move(this.window());
    for (const cell of this.#cells) this.#paint(cell, true);
  }

  focus() {
    const column = this.#api.getAllDisplayedColumns()[0];
    if (!column) return;
    const last = this.#api.getFocusedCell();
    const row = last?.rowIndex ?? 0;
    if (row >= this.#total) return this.#api.setFocusedHeader(column);
    this.#api.ensureIndexVisible(row);
    this.#api.setFocusedCell(row, last?.column ?? column);
  }

  #setTotal(total) {
    if (total !== this.#total) this.#api.setRowCount((this.#total = total), true);
  }

  #setColumns(fields, sort) {
    this.#fields = fields;
    this.#shapes = fields.map(({ name }) => ({ tail: 0, width: Math.min(name.length * 7.4 + 42, WIDEST) }));
    this.#measure();
    const columns = fields.map((field, at) => {
      const sortIndex = sort.findIndex(([name]) => name === field.name);
      return {
        // By number, since a name could be anything, and AG Grid reads meaning into dots.
        colId: String(at),
        headerName: field.name,
        headerComponentParams: { innerHeaderComponent: Heading, field },
        type: field.isNumber ? "rightAligned" : undefined,
        width: this.#shapes[at].width,
        ...(sortIndex < 0 ? {} : { sortIndex, sort: sort[sortIndex][1] ? "desc" : "asc" }),
      };
    });
    this.#api.setGridOption("columnDefs", []);
    this.#api.setGridOption("columnDefs", columns);
    this.#spread();
  }

  /** Columns share out spare room, up to a point. Those that the user has sized are left alone. */
  #spread() {
    const needed = this.#shapes.reduce((sum, { width }) => sum + width, 0);
    const factor = Math.min(Math.max((byId("grid").clientWidth - SCROLL_BAR) / needed, 1), 1.3);
    const widths = this.#shapes.map(({ width }, at) => ({ key: String(at), newWidth: Math.floor(width * factor) }));
    this.#api.setColumnWidths(widths.filter(({ newWidth }) => newWidth < Infinity));
  }

  /** Columns only ever widen, so the grid does not jitter. Says whether any did. */
  #measure() {
    let hasWidened = false;
    this.#fields.forEach((field, at) => {
      const shape = this.#shapes[at];
      const isAligned = field.isNumber || field.isTime;
      let head = 0;
      for (const { cells } of this.#query.rows) {
        const text = textOf(cells[at]) ?? "null";
        const tail = isAligned ? tailLength(text) : 0;
        shape.tail = Math.max(shape.tail, tail);
        head = Math.max(head, text.length - tail);
      }
      const characters = field.isTime ? 16.5 + shape.tail : field.isNumber ? head * 1.12 + shape.tail : head * 1.1;
      const width = Math.ceil(Math.min(characters * CHARACTER_WIDTH + 28, isAligned ? Infinity : WIDEST));
      hasWidened ||= width > shape.width;
      shape.width = Math.max(shape.width, width);
    });
    return hasWidened;
  }

  #cellClass() {
    const grid = this;
    return class {
      init({ node, column, eGridCell }) {
        Object.assign(this, { node, at: Number(column.getColId()), frame: eGridCell, content: span("value") });
        grid.#cells.add(this);
        grid.#paint(this, false);
      }
      getGui() {
        return this.content;
      }
      refresh() {
        return true;
      }
      destroy() {
        grid.#cells.delete(this);
      }
    };
  }

  #paint(cell, isNews) {
    const [row, field] = [this.#query?.row(cell.node.rowIndex), this.#fields[cell.at]];
    if (!field) return;
    const [value, { tail }] = [row?.cells[cell.at], this.#shapes[cell.at]];
    // A flash belongs to a row, and must not stay behind when another row moves into its place.
    if (row?.id !== cell.id) unflash(cell.frame);
    cell.id = row?.id;
    if (isNews && row?.was && !isSame(row.was[cell.at], value)) {
      flash(cell.frame, direction(field, row.was[cell.at], value));
    }
    if (isSame(value, cell.value) && tail === cell.tail) return;
    Object.assign(cell, { value, tail });
    cell.content.replaceChildren(...(row ? cellParts(field, value, tail) : []));
    cell.frame.title = field.isNumber || field.isTime || !(value?.length > 40 || Array.isArray(value)) ? "" : textOf(value);
  }

  #sort() {
    const sorted = this.#api.getColumnState().filter(({ sort }) => sort);
    sorted.sort((a, b) => a.sortIndex - b.sortIndex);
    return sorted.map(({ colId, sort }) => [this.#fields[colId].name, sort === "desc"]);
  }

  #copy({ event, rowIndex, column }) {
    if (event.key !== "c" || !(event.ctrlKey || event.metaKey) || String(getSelection())) return;
    const value = textOf(this.#query.row(rowIndex)?.cells[column.getColId()]);
    navigator.clipboard?.writeText(value ?? "").then(() => notify("Copied the cell"));
  }
}

class Heading {
  init({ field }) {
    const title = `${field.name}: ${field.type}${field.isTime ? ", in UTC" : ""}`;
    this.node = element("span", { title }, field.name, field.isTime ? span("unit", "UTC") : "");
  }
  getGui() {
    return this.node;
  }
  refresh() {
    return false;
  }
}
