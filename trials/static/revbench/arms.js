// Fits a form's arms and word cap to the style of its corpus: labelled histories or threads.
const corpus = document.querySelector("select[data-styles]");

if (corpus) {
  const styles = JSON.parse(corpus.dataset.styles);
  const suits = JSON.parse(corpus.dataset.suits);
  const boxes = [...corpus.form.querySelectorAll("[name=arms]")];
  let shownStyle = styles[corpus.value];

  function fit() {
    const style = styles[corpus.value];
    if (!style) return;
    const { arms, word_cap: wordCap, unfit } = suits[style];
    if (style !== (shownStyle ?? style) || boxes.some((box) => box.checked && unfit.includes(box.value))) {
      for (const box of boxes) box.checked = arms.includes(box.value);
      corpus.form.elements.word_cap.value = wordCap;
    }
    for (const box of boxes) box.closest("div").hidden = unfit.includes(box.value);
    shownStyle = style;
  }

  corpus.addEventListener("input", fit);
  fit();
}
