// Shows how long an audit will take, as its size is typed.
const form = document.querySelector("#draw"), secondsEach = Object.entries(JSON.parse(form.dataset.secondsEach));

form.addEventListener("input", () => {
  const seconds = secondsEach.reduce((sum, [name, each]) => sum + each * form.elements[name].value, 0);
  document.querySelector("#minutes").value = seconds >= 0 ? Math.ceil(seconds / 60) : "?";
});
