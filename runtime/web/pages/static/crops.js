// A crop's picture holds its planes one below the other, so focusing needs no request.

const BAR_UM = 10;

export function showCrop(crop) {
  const image = crop.querySelector("img");
  if (!image) return;
  const measure = () => {
    crop.classList.toggle("gone", !image.naturalWidth);
    const sideUm = image.naturalWidth * crop.dataset.umPerPx;
    crop.style.setProperty("--bar", `${sideUm > BAR_UM ? (100 * BAR_UM) / sideUm : 0}%`);
    crop.querySelector("i").dataset.length = sideUm > BAR_UM ? `${BAR_UM} µm` : "";
  };
  if (image.complete && image.currentSrc) measure();
  image.onload = image.onerror = measure;
}

export function focusCrop(crop, steps) {
  const { planes, sharpest, spacingUm } = crop.dataset;
  if (!planes) return;
  const plane = Math.min(Math.max(+sharpest + steps, 0), planes - 1);
  crop.style.setProperty("--plane", `${(100 * plane) / Math.max(planes - 1, 1)}%`);
  const depthUm = Math.round((plane - sharpest) * spacingUm);
  crop.dataset.depth = depthUm ? `${depthUm > 0 ? "+" : "−"}${Math.abs(depthUm)} µm` : "sharpest";
}
