// A slide that is chosen for a slot brings its direction along, and leaves the slot that it had.
const choices = [...document.querySelectorAll("select[name^=slide_]")];

for (const choice of choices) {
  choice.addEventListener("change", () => {
    const former = choices.find((other) => other !== choice && choice.value && other.value === choice.value);
    directionOf(choice).value = former ? directionOf(former).value : (choice.selectedOptions[0].dataset.direction ?? "forward");
    if (former) [former.value, directionOf(former).value] = ["", "forward"];
  });
}

function directionOf(choice) {
  return choice.form.elements[choice.name.replace("slide_", "direction_")];
}
