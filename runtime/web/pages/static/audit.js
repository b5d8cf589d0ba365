// Shows how long an audit will take, as its size is typed.
const form = document.querySelector("#draw"), secondsEach = JSON.parse(form.dataset.secondsEach);

function showMinutes(output, names) {
  const seconds = names.reduce((sum, name) => sum + secondsEach[name] * form.elements[name].value, 0);
  document.querySelector(output).value = seconds >= 0 ? Math.ceil(seconds / 60) : "?";
}

form.addEventListener("input", () => {
  showMinutes("#minutes", ["candidates", "sheets"]);
  showMinutes("#field-minutes", ["fields"]);
});
