// The counting sheet. It keeps an empty row at its foot, follows the choice of stretch, and holds
// what is typed in the browser's storage until the station has stored it.
const form = document.querySelector("#count");
const sheet = form.querySelector(".sheet tbody");
const starts = JSON.parse(form.dataset.starts);
const draftKey = `exine-count ${form.dataset.sheet}`;
const blankRow = sheet.lastElementChild.cloneNode(true);
const blankCell = blankRow.lastElementChild.cloneNode(true);
const cellsOf = (row) => [...row.querySelectorAll("td input")];

function addRow() {
  const row = blankRow.cloneNode(true);
  for (const input of row.querySelectorAll("input")) {
    input.name = input.name.replace(/\d+/, sheet.children.length);
  }
  sheet.append(row);
}

function addCell(row) {
  const cell = blankCell.cloneNode(true);
  cell.firstChild.name = `n_${row.sectionRowIndex}_${cellsOf(row).length}`;
  row.append(cell);
}

// Each number keeps its column. One that has no stretch stays in view, and holds the form back.
function layOut() {
  const times = starts[form.elements.hours.value];
  const rows = [...sheet.children];
  const typed = rows.map((row) => cellsOf(row).findLastIndex((it) => it.value.trim()) + 1);
  const width = Math.max(times.length, ...typed);
  for (const row of rows) {
    while (cellsOf(row).length < width) addCell(row);
    while (cellsOf(row).length > width) row.lastElementChild.remove();
    cellsOf(row).forEach((input, column) => {
      input.ariaLabel = times[column] ? `From ${times[column]}` : "Past the last stretch";
      input.setCustomValidity(!times[column] && input.value.trim() ? input.ariaLabel : "");
    });
  }
  const headings = ["Taxon", ...Array.from({ length: width }, (_, column) => times[column] ?? "?")];
  const heading = (textContent) => Object.assign(document.createElement("th"), { textContent });
  form.querySelector(".sheet thead tr").replaceChildren(...headings.map(heading));
  form.elements.stretches.value = times.length;
  form.querySelector("#surplus").hidden = width === times.length;
}

function restore(draft) {
  for (const [name, value] of Object.entries(draft)) {
    const [, row, column] = name.match(/^(?:row|taxon|n)_(\d+)(?:_(\d+))?$/) ?? [];
    while (sheet.children.length <= row) addRow();
    while (column && cellsOf(sheet.children[row]).length <= column) addCell(sheet.children[row]);
    if (form.elements[name]) form.elements[name].value = value;
  }
  form.querySelector("#kept").hidden = false;
}

form.addEventListener("input", ({ target }) => {
  if (sheet.lastElementChild.contains(target)) addRow();
  layOut();
  localStorage[draftKey] = JSON.stringify(Object.fromEntries(new FormData(form)));
});
form.addEventListener("stored", () => localStorage.removeItem(draftKey));
form.querySelector("#kept button").addEventListener("click", () => {
  localStorage.removeItem(draftKey);
  location.reload();
});

if (localStorage[draftKey]) restore(JSON.parse(localStorage[draftKey]));
layOut();
