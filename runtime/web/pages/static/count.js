// Keeps an empty row at the foot of the counting sheet.
const sheet = document.querySelector(".sheet tbody");
const blank = sheet.lastElementChild.cloneNode(true);

sheet.addEventListener("input", ({ target }) => {
  if (!sheet.lastElementChild.contains(target)) return;
  const row = blank.cloneNode(true);
  for (const input of row.querySelectorAll("input")) {
    input.name = input.name.replace(/\d+/, sheet.children.length);
  }
  sheet.append(row);
});
